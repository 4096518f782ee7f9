import asyncio

import pytest
from helpers import tries
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.store.base import GetOp, ListNamespacesOp, MatchCondition, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore

import atom_memory as am
from atom_memory.integrations.langgraph import AtomStore

labels = st.sampled_from(["a", "ab", "%", "京都"])
namespaces = st.lists(labels, min_size=1, max_size=3).map(tuple)
keys = st.sampled_from(["k", "a", "", "\0"])
numbers = st.integers(0, 3) | st.just(1.5)
json_values = st.recursive(
    st.none() | st.booleans() | numbers | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("xy"), inner, max_size=2),
    max_leaves=3,
)
values = st.fixed_dictionaries({"n": numbers}, optional={"any": json_values})
comparisons = st.dictionaries(
    st.sampled_from(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"]), numbers, min_size=1, max_size=2
)
filters = st.none() | st.fixed_dictionaries({}, optional={"n": numbers | comparisons, "any": json_values})
conditions = st.builds(
    MatchCondition, st.sampled_from(["prefix", "suffix"]), st.lists(labels | st.just("*"), max_size=2).map(tuple)
)
puts = st.builds(PutOp, namespaces, keys, values | values | st.none(), st.sampled_from([None, False, ["any"]]))
operations = st.one_of(
    puts,
    puts,
    st.builds(GetOp, namespaces, keys),
    st.builds(
        SearchOp,
        st.lists(labels, max_size=2).map(tuple),
        filters,
        st.just(1000),
        st.just(0),
        st.sampled_from([None, "1"]),
    ),
    st.builds(
        ListNamespacesOp,
        st.lists(conditions, max_size=2).map(tuple),
        st.none() | st.integers(1, 3),
        st.integers(1, 9),
        st.integers(0, 2),
    ),
)


class Reference(InMemoryStore):
    def _handle_list_namespaces(self, op):
        """InMemoryStore also lists a namespace that was only looked at, or has been emptied."""
        for namespace in [namespace for namespace, items in self._data.items() if not items]:
            del self._data[namespace]
        return super()._handle_list_namespaces(op)


def comparable(op, result):
    if isinstance(op, SearchOp):
        return {(item.namespace, item.key): item.value for item in result}, len(result)
    return (result.namespace, result.key, result.value) if isinstance(op, GetOp) and result else result


@settings(max_examples=tries(80), deadline=None, derandomize=True)
@given(st.lists(st.lists(operations, min_size=1, max_size=4), min_size=4, max_size=12))
def test_it_agrees_with_the_in_memory_store(batches):
    with am.open(embedder=None) as memory:
        ours, theirs = AtomStore(memory), Reference()
        for ops in batches:
            assert list(map(comparable, ops, ours.batch(ops))) == list(map(comparable, ops, theirs.batch(ops)))


def test_a_query_ranks_its_matches_first_and_otherwise_the_newest_come_first(memory):
    store = AtomStore(memory)
    for key, text in [
        ("1", "likes green tea"),
        ("2", "rides a bike"),
        ("3", "lives in Sendai"),
        ("2", "rides a horse"),
    ]:
        store.put(("users", "mei"), key, {"text": text})
    store.put(("users", "meiko"), "4", {"text": "tea too"})
    store.put(("users", "mei"), "5", {"text": "tea, unindexed"}, index=False)

    assert [item.key for item in store.search(("users", "mei"))] == ["5", "2", "3", "1"]
    assert [item.key for item in store.search(("users", "mei"), offset=1, limit=2)] == ["2", "3"]
    found = asyncio.run(store.asearch(("users", "mei"), query="tea", limit=2))
    assert [(item.key, item.score is not None) for item in found] == [("1", True), ("5", False)]
    item = store.get(("users", "mei"), "2")
    assert item.created_at < item.updated_at


def test_deleting_an_item_erases_its_revisions(memory):
    store = AtomStore(memory)
    for text in ("old secret", "new secret"):
        store.put(("a",), "k", {"text": text})
    store.delete(("a",), "k")
    assert memory.status()[0].revisions == 0


def test_a_value_that_is_not_json_is_refused(memory):
    with pytest.raises(am.InvalidInput, match="JSON"):
        AtomStore(memory).put(("a",), "k", {"set": {1}})
