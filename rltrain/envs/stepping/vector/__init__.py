"""Envs that step many copies themselves, as Gymnasium's `VectorEnv` does."""
