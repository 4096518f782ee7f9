"""Recall: ranking, packing and walking the links. The rules of reading, without SQL."""
