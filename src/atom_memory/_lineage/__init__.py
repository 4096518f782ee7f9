"""Lineage: what generated atoms were made from, and what follows when that changes."""
