#!/bin/sh
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=2

# Each task checks its own node, with the GPUs and variables that Slurm gave it, and then becomes the program.
# If one fails, Slurm ends the others, which would else wait for it until the time limit.
srun --label --kill-on-bad-exit=1 envcheck run --require cuda --min-gpus 2 -- python train.py
