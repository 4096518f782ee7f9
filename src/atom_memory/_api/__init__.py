"""Binding and rights: the host, connections to it, and drafts."""
