"""The default embedder. Importing this package loads none of the libraries that run the model."""

from atom_memory._embedding.local import LocalEmbedder, LocalReranker

__all__ = ["LocalEmbedder", "LocalReranker"]
