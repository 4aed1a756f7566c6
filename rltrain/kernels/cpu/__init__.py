"""The compiled CPU backend. It holds all use of torch's private API, and is imported only to compile."""
