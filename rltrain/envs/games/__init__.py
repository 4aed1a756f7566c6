"""Envs with several agents. Each API becomes a `Table`, and that one ordinary env, whose copies step as any do."""
