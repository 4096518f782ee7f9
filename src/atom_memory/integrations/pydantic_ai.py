"""A pydantic-ai capability."""

import asyncio
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic_ai import AgentRunResult, RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelRequest, UserPromptPart
from pydantic_ai.models import ModelRequestContext

from atom_memory import Memory

from .turns import Turns


@dataclass
class LongTermMemory(AbstractCapability[Any]):
    """Recalls before each model call, for that call only. `thread` is by default the run's conversation id."""

    memory: Memory
    tokens: int = 1000
    thread: str | None = None
    author: str = "user"
    _turns: Turns | None = field(default=None, repr=False)

    @classmethod
    def get_serialization_name(cls) -> None:
        """None keeps this out of agent specifications, which cannot describe an open store."""

    async def for_run(self, ctx: RunContext[Any]) -> "LongTermMemory":
        thread = self.thread or ctx.conversation_id or "chat"
        return replace(self, _turns=Turns(self.memory, thread, self.tokens, self.author))

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        messages = list(request_context.messages)
        prompts = [
            (at, message, part)
            for at, message in enumerate(messages)
            if isinstance(message, ModelRequest)
            for part in message.parts
            if isinstance(part, UserPromptPart)
        ]
        # Tools can add prompt parts too, after the user's. What they return is no turn of the user.
        own = [n for n, (_, _, part) in enumerate(prompts) if part.content == ctx.prompt]
        if self._turns is None or not own:
            return request_context
        prompts = prompts[: own[-1] + 1]
        block = await asyncio.to_thread(self._turns.recall, [_text(part) for _, _, part in prompts])
        if block is not None:
            at, message, prompt = prompts[-1]
            parts = [new for part in message.parts for new in [UserPromptPart(block)] * (part is prompt) + [part]]
            messages[at] = replace(message, parts=parts)
        return replace(request_context, messages=messages)

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        if self._turns is not None:
            await asyncio.to_thread(self._turns.succeeded)
        return result


def _text(part: UserPromptPart) -> str:
    return part.content if isinstance(part.content, str) else "\n".join(c for c in part.content if isinstance(c, str))
