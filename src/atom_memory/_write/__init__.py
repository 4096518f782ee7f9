"""The one way in: checking changes, staging them as revisions, and committing those."""
