"""From the env settings to a wrapped Gymnasium env, single or vector."""
