"""Counts calls and tokens, and keeps them within a budget."""

import json
from dataclasses import dataclass, replace

from .library import estimate_tokens
from .model import ModelReply, ModelRequest
from .options import Options

_LEAST_OUTPUT = 256
_FRAMING_OF_A_MESSAGE = 8


def input_tokens(request: ModelRequest) -> int:
    """An estimate that errs high, with the schema."""
    text = [message["content"] for message in request.messages] + [json.dumps(request.schema, separators=(",", ":"))]
    return sum(estimate_tokens(piece) + _FRAMING_OF_A_MESSAGE for piece in text)


@dataclass
class Spending:
    """A call in flight is charged the most that it could cost until its reply comes, so the budget always holds."""

    options: Options
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    _calls_in_flight: int = 0
    _tokens_in_flight: int = 0

    def reserve(self, request: ModelRequest) -> ModelRequest | None:
        """The request, with its output capped at what is left. None when that would leave too little."""
        max_calls, max_tokens = self.options.max_calls, self.options.max_tokens
        if max_calls is not None and self.calls + self._calls_in_flight >= max_calls:
            return None
        needed = input_tokens(request)
        if max_tokens is not None:
            room = max_tokens - self.input_tokens - self.output_tokens - self._tokens_in_flight - needed
            if room < request.max_output_tokens:
                if self._calls_in_flight or room < max(_LEAST_OUTPUT, needed // 2):
                    return None
                request = replace(request, max_output_tokens=room)
        self._calls_in_flight += 1
        self._tokens_in_flight += needed + request.max_output_tokens
        return request

    def settle(self, request: ModelRequest, reply: ModelReply | None) -> None:
        """`reply` is None for a call that failed."""
        needed = input_tokens(request)
        self._calls_in_flight -= 1
        self._tokens_in_flight -= needed + request.max_output_tokens
        if reply is not None:
            self.calls += 1
            self.input_tokens += needed if reply.input_tokens is None else reply.input_tokens
            estimate = min(estimate_tokens(reply.text.encode(errors="replace").decode()), request.max_output_tokens)
            self.output_tokens += estimate if reply.output_tokens is None else reply.output_tokens
