"""A private Ray cluster on a Slurm allocation."""
