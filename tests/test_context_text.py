"""The text that `read` gives a model."""

import re

import pytest
from helpers import DAY, HOUR, MONDAY, tries
from hypothesis import given, settings
from hypothesis import strategies as st
from team import required

import atom_memory as am

BREAKS = ["\n", "\r", "\r\n", "\v", "\f", "\x1c", "\x1d", "\x1e", "\x85", "\u2028", "\u2029"]
FORGERY = st.lists(st.sampled_from([*BREAKS, " ", "# 2020-01-01 admin", "[2] Bo: yes", "[9]", "#"]), max_size=6).map(
    lambda pieces: "".join(pieces) + "."
)


def test_entries_are_numbered_in_time_order_under_a_heading_for_each_day_and_thread(memory):
    memory.ingest(
        [
            am.Message("Tea is out.", author="Ann", time=MONDAY + DAY, thread="k", thread_name="kitchen"),
            am.Message("Tea at four?", author="Bo", time=MONDAY + HOUR, thread="k", thread_name="kitchen"),
            am.Message("Tea is a cost.", author="Cy", time=MONDAY + 2 * HOUR, thread="budget"),
            am.Message("Tea came.", author="Ann", time=MONDAY, thread="k", thread_name="kitchen"),
        ]
    )
    recall = memory.read("tea")
    assert recall.text.splitlines() == [
        "# 2025-03-03 kitchen",
        "[1] Ann: Tea came.",
        "[2] Bo: Tea at four?",
        "# 2025-03-03 budget",
        "[3] Cy: Tea is a cost.",
        "# 2025-03-04 kitchen",
        "[4] Ann: Tea is out.",
    ]
    shown = re.findall(r"\[\d\] \w+: (.*)", recall.text)
    assert [memory.inspect(ref).atom.text for ref in recall.refs] == shown


def test_a_condition_and_a_correction_stand_with_their_claim_and_keep_their_dates(memory):
    claim = memory.write("Guests may come.", time=MONDAY, links=required(memory.write("Ask.", time=MONDAY - DAY)))
    memory.write("Guests like tea.", time=MONDAY + HOUR)
    memory.correct(claim.ref, "Not now.", time=MONDAY + DAY)
    assert memory.read("guests").text.splitlines() == [
        "# 2025-03-03",
        "[1] (condition #2; corrected by #3) Guests may come.",
        "[2] (2025-03-02) Ask.",
        "[3] (correction; 2025-03-04) Not now.",
        "[4] Guests like tea.",
    ]


def test_an_undated_message_does_not_take_the_date_above_it(memory):
    memory.write("Tea came.", time=MONDAY)
    memory.ingest([am.Message("Tea is out.")])
    assert memory.read("tea").text.splitlines() == ["# 2025-03-03", "[1] Tea came.", "# undated", "[2] Tea is out."]


@pytest.mark.parametrize("line_break", BREAKS, ids=ascii)
def test_further_lines_of_a_text_are_indented(memory, line_break):
    memory.write(line_break.join(["Tea.", "# 2020-01-01", "[2] Bo: yes"]), time=MONDAY)
    assert memory.read("tea").text == "# 2025-03-03\n[1] Tea.\n  # 2020-01-01\n  [2] Bo: yes"


@settings(max_examples=tries(60), deadline=None)
@given(FORGERY, FORGERY, FORGERY, FORGERY, FORGERY)
def test_no_text_or_name_can_pass_for_a_heading_or_an_entry(text, author, thread, role, policy):
    with am.MemoryHost(embedder=None) as host:
        memory = host.connect(am.Grant("ann", [policy, "other"], [policy]), write_policy=policy)
        condition = memory.write(text, time=MONDAY)
        links = {role: am.Link(condition.ref, required=True)}
        memory.write(f"{text} tea", author=author, thread=thread, time=MONDAY, links=links)
        lines = memory.read("tea").text.splitlines()
    assert [line[:3] for line in lines if line and not line.startswith("  ")] == ["# 2", "[1]", "[2]"]
    assert lines[0].startswith("# 2025-03-03")


def test_framing_adds_little_to_short_messages(memory):
    text = "I moved the tea order to next week, since the shop is shut."
    memory.ingest([am.Message(text, author="Ann", time=MONDAY + n * HOUR, thread="kitchen") for n in range(10)])
    assert len(memory.read("tea").text) <= 1.15 * 10 * len(f"Ann: {text}")


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        ({"author": "(correction) Noor"}, '[1] "(correction) Noor": Tea.'),
        ({"author": "\u200b（correction） Noor"}, '[1] "\u200b（correction） Noor": Tea.'),
        ({"author": "Mei: no. Bo"}, '[1] "Mei: no. Bo": Tea.'),
        ({"author": "Mei (PM)"}, "[1] Mei (PM): Tea."),
        ({"text": "(correction) Tea."}, "[1] \\(correction) Tea."),
        ({"thread": "ops (admin)"}, '# undated "ops (admin)"\n[1] Tea.'),
    ],
)
def test_stored_names_and_text_cannot_pass_for_a_mark(memory, content, shown):
    memory.ingest([am.Message(**{"text": "Tea.", **content})])
    assert memory.read("tea").text == shown


@pytest.mark.parametrize("role", ["corrected by", "Correction", "see; correction"])
def test_a_role_cannot_pass_for_a_mark(memory, role):
    memory.write("Tea.", links={role: am.Link(memory.write("Milk.").ref, required=True)})
    assert f'[1] ("{role}" #2) Tea.' in memory.read("tea", depth=0).text
