#!/bin/sh
# Submit with `sbatch slurm.sh`. It has been run on Slurm 22.05 with one node, not on a cluster.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --time=00:30:00

export OMP_NUM_THREADS="$SLURM_CPUS_PER_TASK" OMP_PROC_BIND=close

# If the time limit ends the job, submit it again: finished passes are kept.
# With exec, a signal that is sent to the batch script alone reaches perf-helper too.
exec perf-helper run -o profile -- srun --cpus-per-task="$SLURM_CPUS_PER_TASK" ./app
