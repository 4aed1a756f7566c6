_target_: rltrain.sweeps.tuning.Tuning
n_trials: 20 # The total number of trials, including those before a resume.
n_jobs: 2 # Trials launched together. The next are chosen once these have ended.
seeds: 3 # Each trial's score is the mean final objective over this many seeds, unless the command lists seeds.
confirm_seeds: 5 # The best trial is run again on this many new seeds.
prune_after: 5 # Once this many trials have finished, a trial below their median is stopped early. 0 never prunes.
sampler_seed: 0 # Seeds the sampler that chooses the values to try.
