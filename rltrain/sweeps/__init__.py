"""Many jobs from one command: grids and Optuna studies, through any of Hydra's launchers."""
