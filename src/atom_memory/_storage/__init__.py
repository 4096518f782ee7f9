"""Storage: the only truth. All SQL is here, and none of the rules."""
