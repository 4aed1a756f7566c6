"""The small parts that agents are made of."""
