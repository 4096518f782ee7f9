"""Followers of the log."""
