"""What passes between the Writer and a language model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from .library import AtomMemoryError

Step = Literal["extract", "consolidate"]


@dataclass(frozen=True)
class ModelRequest:
    """`messages` are in chat form, and `schema` is the JSON Schema of the reply. Equal requests have equal ids."""

    step: Step
    messages: list[dict[str, str]]
    schema: dict[str, Any]
    max_output_tokens: int = 4096
    id: str = ""


@dataclass(frozen=True)
class ModelReply:
    """Counts that are None get estimated. `truncated` says that the reply hit the model's output limit."""

    text: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    truncated: bool = False


Model = Callable[[ModelRequest], str | ModelReply]


class ModelError(AtomMemoryError):
    """The model cannot be used as it is set up, as with a wrong key or name. The run ends with this error."""

    code = "MODEL_ERROR"


class ModelUnavailable(ModelError):
    """An outage, a time-out or a rate limit. The Writer waits, at least `retry_after` seconds, and tries again."""

    code = "MODEL_UNAVAILABLE"

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class RequestRejected(ModelError):
    """The model will not take this one request, as when it is too long. Its period fails, and others go on."""

    code = "REQUEST_REJECTED"
