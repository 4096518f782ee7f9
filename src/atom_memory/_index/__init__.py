"""Indexes: projections of one policy's log, held in memory and saved beside it."""
