"""The host, connections to it, and the order of steps in each call."""
