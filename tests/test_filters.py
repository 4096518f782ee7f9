"""`Where`, in every call that takes one."""

import pytest
from helpers import DAY, MONDAY, ordered, write_all
from team import texts

import atom_memory as am

A, B, C = "note Alpha 100%", "note beta a_b", "note 猫 axb"
MATCHES = [
    (am.Where(author="Ann"), {A, C}),
    (am.Where(author=["Bo", "Nobody"]), {B}),
    (am.Where(author="ann"), set()),
    (am.Where(author=[]), set()),
    (am.Where(author="t1"), set()),
    (am.Where(author_id="u3"), {C}),
    (am.Where(thread="t1"), {A, B}),
    (am.Where(thread="General"), set()),
    (am.Where(message_id="1"), {A, C}),
    (am.Where(message_id=[]), set()),
    (am.Where(thread="t1", message_id=("1", "9")), {A}),
    (am.Where(since=MONDAY + DAY), {B, C}),
    (am.Where(until=MONDAY + DAY), {A}),
    (am.Where(origin="source"), {A, B, C}),
    (am.Where(origin=["derived", "hypothesis"]), set()),
    (am.Where(policy="default"), {A, B, C}),
    (am.Where(policy="other"), set()),
    (am.Where(text="lph"), {A}),
    (am.Where(text="alpha"), set()),
    (am.Where(text="%"), {A}),
    (am.Where(text="a_b"), {B}),
    (am.Where(text="猫"), {C}),
    (am.Where(metadata={"n": 1}), {A, C}),
    (am.Where(metadata={"n": True}), {B}),
    (am.Where(metadata={"n": "1"}), set()),
    (am.Where(metadata={"tags": ["x"], "n": 1}), {A}),
    (am.Where(metadata={'鍵"': 'a"b\n'}), {B}),
    (am.Where(metadata={"none": None}), {C}),
    (am.Where(metadata={"inner": "v"}), set()),
    (am.Where(metadata={"outer": {"other": 2, "inner": "v"}}), {C}),
    (am.Where(author="Ann", since=MONDAY + DAY, text="note"), {C}),
]


def test_each_condition_selects_in_where_and_pinned_and_is_left_out_by_exclude(memory):
    nested = {"n": 1.0, "none": None, "outer": {"inner": "v", "other": 2}}
    memory.ingest(
        [
            am.Message(A, "1", "Ann", "u1", MONDAY, thread="t1", metadata={"n": 1, "tags": ["x"]}),
            am.Message(B, "2", "Bo", "u2", MONDAY + DAY, thread="t1", metadata={"n": True, '鍵"': 'a"b\n'}),
            am.Message(C, "1", "Ann", "u3", MONDAY + 2 * DAY, thread="t2", thread_name="General", metadata=nested),
        ]
    )
    for where, expected in MATCHES:
        assert texts(memory.list(where)) == expected, where
        assert texts(memory.search("note", where=where)) == expected, where
        assert texts(memory.read("note", where=where)) == expected, where
        assert texts(memory.read("unmatched", pinned=where)) == expected, where
        assert texts(memory.search("note", exclude=where)) == {A, B, C} - expected, where


def test_an_empty_where_admits_everything_and_excludes_nothing(memory):
    memory.write("note")
    assert ordered(memory.search("note", where=am.Where(), exclude=am.Where())) == ["note"]


def test_a_filter_is_applied_before_the_limit(memory):
    wanted = memory.write("A long and rambling remark that mentions tea only once.", author="Ann")
    write_all(memory, ["tea"] * 300, author="Bo")
    assert memory.search("tea", limit=1, where=am.Where(author="Ann")).items == [wanted]
    assert memory.search("tea", limit=1, exclude=am.Where(author="Bo")).items == [wanted]


def test_a_link_does_not_lead_out_of_the_filter(memory):
    memory.write("tea", thread="in", links={"see": memory.write("outside", thread="out").ref})
    assert ordered(memory.search("tea", where=am.Where(thread="in"))) == ["tea"]


@pytest.mark.parametrize(
    "where", [am.Where(text="red"), am.Where(metadata={"tag": "red"}), am.Where(author="red"), am.Where(thread="red")]
)
def test_a_filter_that_is_used_again_follows_later_changes(open_memory, clock, where):
    def content(colour):
        return {"text": f"{colour} note", "metadata": {"tag": colour}, "author": colour, "thread": colour}

    memory = open_memory()
    first, second = memory.write(**content("red")), memory.write(**content("blue"))
    assert memory.list(where).items == [first]
    clock.advance()
    memory.revise(first.ref, **content("blue"))
    later = [memory.revise(second.ref, **content("red")), memory.write(**content("red"))]
    assert memory.list(where, as_of=MONDAY).items == [first]
    assert memory.list(where).items == later
    assert memory.list(where, as_of=MONDAY).items == [first]


def test_list_keeps_the_order_of_first_writing(memory):
    first, *_ = write_all(memory, ["one", "two", "three"])
    memory.revise(first.ref, "one again")
    assert ordered(memory.list()) == ["one again", "two", "three"]
    assert memory.list(limit=3).cursor is None
