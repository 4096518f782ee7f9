"""An input filter for the OpenAI Agents SDK."""

import asyncio
import inspect
from dataclasses import replace
from typing import Any

from agents import Agent, RunConfig, RunHooks
from agents.run_config import CallModelData, ModelInputData

from atom_memory import Memory

from .turns import Turns


class LongTermMemory(RunHooks[Any]):
    """For one conversation. Pass `run_config=it.run_config()` to recall, and `hooks=it` to acknowledge use."""

    def __init__(self, memory: Memory, thread: str, *, tokens: int = 1000, author: str = "user") -> None:
        self._turns = Turns(memory, thread, tokens, author)

    def run_config(self, config: RunConfig | None = None) -> RunConfig:
        """A run has one slot for a filter, so one that `config` has is called first."""
        config = config or RunConfig()
        earlier = config.call_model_input_filter

        async def recall(data: CallModelData[Any]) -> ModelInputData:
            filtered = data.model_data if earlier is None else earlier(data)
            return await self._with_recall(await filtered if inspect.isawaitable(filtered) else filtered)

        return replace(config, call_model_input_filter=recall)

    async def _with_recall(self, data: ModelInputData) -> ModelInputData:
        items: list[Any] = list(data.input)
        places = [at for at, item in enumerate(items) if item.get("role") == "user"]
        block = await asyncio.to_thread(self._turns.recall, [_text(items[at]["content"]) for at in places])
        if block is not None:
            items.insert(places[-1], {"role": "user", "content": block})
        return replace(data, input=items)

    async def on_agent_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        await asyncio.to_thread(self._turns.succeeded)


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
