"""A pydantic-ai agent that remembers across conversations. Put a real model's name where the scripted one is."""

import asyncio

from pydantic_ai import Agent
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

import atom_memory as am
from atom_memory.integrations.pydantic_ai import LongTermMemory


def scripted(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    """Repeats the last entry that was recalled."""
    first_part = str(messages[-1].parts[0].content)
    return ModelResponse([TextPart(f"From memory: {first_part.rpartition('] ')[2]}")])


with am.open() as memory:
    agent = Agent(FunctionModel(scripted), capabilities=[LongTermMemory(memory)])
    asyncio.run(agent.run("I am allergic to peanuts."))
    print(asyncio.run(agent.run("Can I have the peanut sauce?")).output)
