#!/bin/bash
# The balanced network on the GPUs of one node, with one rank for each:
#
#   sbatch --gpus-per-node=4 --account=... --partition=... examples/slurm_one_node.sh
#
# Submit it from the environment in which snn is installed. Without GPUs, the ranks run on the CPU.
# Arguments after the script's name go to `snn run`, and replace those below.
#SBATCH --job-name=snn
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --time=00:10:00
set -euo pipefail

# --mpi must suit the MPI library: pmi2 for MPICH and Intel MPI, pmix for Open MPI. See srun --mpi=list.
srun --mpi="${SLURM_MPI_TYPE:-pmi2}" --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" --kill-on-bad-exit=1 \
    python -m snn run balanced --scale "$SLURM_NTASKS" --json "$@" > "snn-$SLURM_JOB_ID.json"
