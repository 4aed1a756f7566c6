_target_: rltrain.sweeps.tuning.Tuning
n_trials: 20 # In all, over every resume.
n_jobs: 2 # Trials launched together. The next are chosen once these have ended.
seeds: 3 # Each trial's score is the mean final return over seeds 1 to this, unless the command lists seeds.
confirm_seeds: 5 # Fresh seeds on which the winner is run again.
prune_after: 5 # Finished trials needed before one that is behind their median is stopped. 0 never prunes.
sampler_seed: 0 # For the search itself.
