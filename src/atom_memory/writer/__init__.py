"""The Writer: organises a long history into linked, cited atoms."""

from .model import Model, ModelError, ModelReply, ModelRequest, ModelUnavailable, RequestRejected
from .reports import Estimate, WriterReport
from .writer import Writer

__all__ = [
    "Estimate",
    "Model",
    "ModelError",
    "ModelReply",
    "ModelRequest",
    "ModelUnavailable",
    "RequestRejected",
    "Writer",
    "WriterReport",
]
