"""`rltrain explain`: what a policy does and why, for someone who knows the plant."""
