"""From ranked revisions to a text that fits a token budget."""
