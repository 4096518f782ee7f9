"""The default embedder. Importing this package loads none of the libraries that run the model."""

from atom_memory._embedding.local import LocalEmbedder, LocalReranker, NotReady, check_ready

__all__ = ["LocalEmbedder", "LocalReranker", "NotReady", "check_ready"]
