"""The backend for a user function: one Ray Tune trial and one process for each trial."""
