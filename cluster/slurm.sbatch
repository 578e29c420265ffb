#!/bin/sh
# From the repository's root, after `make install`: sbatch cluster/slurm.sbatch dataset=cleveland
# sbatch's own options, such as --nodes=4 --gpus-per-node=2, replace these. Read docs/cluster.md first.
#SBATCH --job-name=zoomsweep
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=4G
#SBATCH --time=1:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# SIGUSR1 stops the run 60 to 120 seconds before the job's time limit.
#SBATCH --signal=B:USR1@60

exec "${PYTHON:-.venv/bin/python}" -u -m sweep.slurm "$@"
