"""The trials that a survey is made of. They use copies of the env that no run does."""
