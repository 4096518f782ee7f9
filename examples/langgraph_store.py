"""Atom Memory as a LangGraph store. It needs `langgraph` itself, beside the extra."""

from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime

import atom_memory as am
from atom_memory.integrations.langgraph import AtomStore


class State(TypedDict):
    text: str


def answer(state: State, runtime: Runtime[None]) -> State:
    assert runtime.store is not None
    [best] = runtime.store.search(("users", "mei"), query=state["text"], limit=1)
    return {"text": best.value["fact"]}


with am.open() as memory:
    store = AtomStore(memory)
    store.put(("users", "mei"), "food", {"fact": "Mei is allergic to peanuts."})
    store.put(("users", "mei"), "home", {"fact": "Mei lives in Sendai."})
    graph = StateGraph(State).add_node(answer).add_edge(START, "answer").compile(store=store)
    print(graph.invoke({"text": "Can she eat peanuts?"})["text"])
