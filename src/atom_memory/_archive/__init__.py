"""A policy as a whole: exporting it, restoring it and checking it."""
