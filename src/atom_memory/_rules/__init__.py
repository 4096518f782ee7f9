"""The promises: what is served, what goes stale, what succeeds what, and what a purge takes."""
