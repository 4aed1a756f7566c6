#!/bin/bash
#SBATCH --time=1:00:00
#SBATCH --signal=USR1@60
#SBATCH --requeue
#SBATCH --open-mode=append

# A requeued job repeats this command, which continues the run in run_dir.
srun rltrain agent=rainbow env=LunarLander-v3 run_dir="runs/job-$SLURM_JOB_ID"
status=$?

# A minute before the time limit, SIGUSR1 makes the run save a snapshot and exit. --requeue covers only pre-emption
# and failed nodes, so the job must ask to be requeued.
if [[ $status == $((128 + $(kill -l USR1))) ]]; then
  exec scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
