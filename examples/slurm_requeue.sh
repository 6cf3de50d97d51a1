#!/bin/bash
# A run that outlasts the time limit: it saves shortly before the end, and puts itself back in the queue.
#
#   sbatch --gpus-per-node=4 --account=... --partition=... examples/slurm_requeue.sh
#
# Arguments after the script's name go to `snn run`, and replace those below.
#SBATCH --job-name=snn
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --time=01:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail

# A requeued job keeps its id. --mpi must suit the MPI library: see srun --mpi=list.
# --wait ends the other ranks if one dies, and unlike --kill-on-bad-exit lets all of them exit with 75.
name="snn-$SLURM_JOB_ID"
srun --mpi="${SLURM_MPI_TYPE:-pmi2}" --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" --wait=60 \
    python -m snn run balanced --scale 40 --plastic --time 10000000 --json --output "$name.h5" --record spike_count \
    --checkpoint "$name.state" --checkpoint-every 500000 --resume "$@" > "$name.json"
status=$?

if [ "$status" -eq 75 ]; then  # stopped by the signal, and saved
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
