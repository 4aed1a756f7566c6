"""What `agent=auto` and `agent=frugal` train, given a survey of the env."""

CHOOSERS = ("auto", "frugal")
