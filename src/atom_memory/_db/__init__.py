"""SQLite, PostgreSQL and the log: the only truth, and none of the rules."""
