"""From a query to ranked revisions."""
