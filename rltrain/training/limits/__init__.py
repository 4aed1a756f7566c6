"""Training within the user's limits. Each step is charged for its costs, at prices that are raised until they hold."""
