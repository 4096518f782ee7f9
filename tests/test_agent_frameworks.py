"""Each adapter in its real framework, with a scripted model that calls one tool and then answers."""

import asyncio
from dataclasses import replace

import agents
import pydantic_ai
import pytest
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from atom_memory.integrations import openai_agents
from atom_memory.integrations import pydantic_ai as pydantic_adapter

REPLY = "A reply that is never stored."


def clock() -> str:
    """The time."""
    return "noon"


class PydanticChat:
    def __init__(self, memory):
        self.prompts, self.history, self.fail = [], [], False
        capability = pydantic_adapter.LongTermMemory(memory, thread="today")
        self._agent = pydantic_ai.Agent(FunctionModel(self._model), tools=[clock], capabilities=[capability])

    def _model(self, messages, info):
        self.prompts.append(str([getattr(part, "content", "") for message in messages for part in message.parts]))
        if self.fail:
            raise ConnectionError
        answered = isinstance(messages[-1].parts[-1], ToolReturnPart)
        return ModelResponse([TextPart(REPLY) if answered else ToolCallPart("clock", {})])

    def say(self, text):
        self.history = asyncio.run(self._agent.run(text, message_history=self.history)).all_messages()


class AgentsChat(agents.Model):
    def __init__(self, memory, config=None):
        self.prompts, self.history, self.fail = [], [], False
        self._memory = openai_agents.LongTermMemory(memory, "today")
        self._config = self._memory.run_config(config or agents.RunConfig(tracing_disabled=True))
        self._agent = agents.Agent("assistant", model=self, tools=[agents.function_tool(clock)])

    async def get_response(self, system_instructions, input, *arguments, **keywords):
        self.prompts.append(f"{system_instructions} {input}")
        if self.fail:
            raise ConnectionError
        if input[-1].get("type") == "function_call_output":
            content = [ResponseOutputText(text=REPLY, type="output_text", annotations=[])]
            output = ResponseOutputMessage(
                id="m", content=content, role="assistant", status="completed", type="message"
            )
        else:
            output = ResponseFunctionToolCall(
                call_id=str(len(self.prompts)), name="clock", arguments="{}", type="function_call"
            )
        return agents.ModelResponse([output], agents.Usage(), None)

    def stream_response(self, *arguments, **keywords):
        raise NotImplementedError

    def say(self, text):
        turns = [*self.history, {"role": "user", "content": text}]
        result = asyncio.run(agents.Runner.run(self._agent, turns, run_config=self._config, hooks=self._memory))
        self.history = result.to_input_list()


@pytest.fixture(autouse=True)
def no_calling_home(monkeypatch):
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")
    agents.set_tracing_disabled(True)


@pytest.fixture(params=[PydanticChat, AgentsChat])
def chat(request, memory):
    memory.write("Mei is allergic to peanuts.")
    return request.param(memory)


def test_each_model_call_gets_one_recalled_block_that_stays_out_of_the_history(chat):
    chat.say("Can I cook with peanuts?")
    chat.say("And peanuts in a sauce?")
    assert [prompt.count("Mei is allergic") for prompt in chat.prompts] == [1, 1, 1, 1]
    assert "allergic" not in str(chat.history)


def test_only_the_users_turns_are_recorded_once_each_even_when_they_repeat(chat, memory):
    for text in ("Peanuts?", "yes", "yes"):
        chat.say(text)
    assert [(atom.author, atom.text) for atom in memory.list().items[1:]] == [
        ("user", "Peanuts?"),
        *[("user", "yes")] * 2,
    ]


def test_a_turn_is_recalled_only_once_it_has_left_the_prompt(chat):
    chat.say("My bicycle is green.")
    chat.say("What colour is my bicycle?")
    assert chat.prompts[-1].count("bicycle is green") == 1
    chat.history = []
    chat.say("Which bicycle was it?")
    assert chat.prompts[-1].count("bicycle is green") == 1


def test_use_is_acknowledged_only_after_a_success(chat, memory):
    def score():
        return memory.search("allergic").items[0].score

    before, chat.fail = score(), True
    with pytest.raises(ConnectionError):
        chat.say("Peanuts?")
    assert score() == before
    chat.fail = False
    chat.say("Peanuts?")
    assert score() > before


def test_an_existing_input_filter_still_runs(memory):
    def earlier(data):
        return replace(data.model_data, instructions="Be brief.")

    chat = AgentsChat(memory, agents.RunConfig(tracing_disabled=True, call_model_input_filter=earlier))
    chat.say("Hello")
    assert chat.prompts[0].startswith("Be brief.")
