"""An OpenAI Agents agent that remembers across conversations. Put a real model's name where the scripted one is."""

import asyncio
from typing import Any, NoReturn

from agents import Agent, Model, ModelResponse, RunConfig, Runner, Usage
from openai.types.responses import ResponseOutputMessage, ResponseOutputText

import atom_memory as am
from atom_memory.integrations.openai_agents import LongTermMemory


class Scripted(Model):
    """Repeats the last entry that was recalled."""

    async def get_response(self, system_instructions: Any, input: Any, *others: Any, **keywords: Any) -> ModelResponse:
        text = f"From memory: {input[0]['content'].rpartition('] ')[2]}"
        content = [ResponseOutputText(text=text, type="output_text", annotations=[])]
        message = ResponseOutputMessage(id="1", content=content, role="assistant", status="completed", type="message")
        return ModelResponse([message], Usage(), None)

    def stream_response(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise NotImplementedError("This example does not stream.")


async def say(memory: am.Memory, conversation: str, text: str) -> str:
    remembering = LongTermMemory(memory, conversation)
    # The SDK's tracing would send the prompt, recalled text included, to OpenAI.
    config = remembering.run_config(RunConfig(tracing_disabled=True))
    result = await Runner.run(Agent("assistant", model=Scripted()), text, run_config=config, hooks=remembering)
    return str(result.final_output)


with am.open() as memory:
    asyncio.run(say(memory, "monday", "I am allergic to peanuts."))
    print(asyncio.run(say(memory, "friday", "Can I have the peanut sauce?")))
