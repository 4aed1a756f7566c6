# What Hydra's launchers see. Each job composes its own config from its command line, exactly as it would alone.
defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

job: 0 # The job's place in the batch being launched.
hydra:
  output_subdir: null
  job: {name: rltrain, chdir: false}
  sweep: {dir: runs, subdir: .}
