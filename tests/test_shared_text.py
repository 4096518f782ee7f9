"""What several entries of a context have in common is printed once."""

import pytest
from team import refs, required

import atom_memory as am

SPEECH = "Bees need water. Hives face south. Honey flows in June. Frames get swapped."
ONLY_QUOTES = am.Where(thread="quotes")


def quote(memory, source, text):
    start = source.text.encode().index(text.encode())
    return memory.write(text, sources=[am.Cite(source.ref, start, start + len(text.encode()))], thread="quotes")


def test_a_shared_condition_is_printed_once(memory):
    condition = memory.write("An admin must agree.")
    claims = [memory.write(f"Guests may {verb}.", links=required(condition)) for verb in ("join", "post", "vote")]
    recall = memory.read("guests")
    assert recall.text.count(condition.text) == 1
    assert recall.text.count(f"condition #{recall.refs.index(condition.ref) + 1}") == 3
    assert sorted(recall.refs) == sorted(refs([condition, *claims]))


@pytest.mark.parametrize(
    ("whole", "first", "second", "query"),
    [
        (SPEECH, "Bees need water. Hives face south.", "Hives face south. Honey flows in June.", "hives"),
        ("蜂は水を飲む。巣箱は南向き。蜜は六月。", "蜂は水を飲む。巣箱は南向き。", "巣箱は南向き。蜜は六月。", "巣箱"),
    ],
)
def test_the_overlap_of_two_quotes_is_printed_once(memory, whole, first, second, query):
    source = memory.write(whole)
    quotes = [quote(memory, source, first), quote(memory, source, second)]
    recall = memory.read(query, where=ONLY_QUOTES)
    assert recall.items == quotes
    assert recall.text.casefold().count(query) == 1
    assert first in recall.text
    assert second in recall.text
    assert recall.token_count == am.estimate_tokens(recall.text)


def test_a_quote_beside_its_source_is_printed_once(memory):
    source = memory.write(SPEECH)
    quoted = quote(memory, source, "Hives face south.")
    recall = memory.read("hives")
    assert recall.items == [source, quoted]
    assert (recall.text.count("Hives"), recall.text.count(SPEECH)) == (1, 1)


def test_quotes_that_do_not_overlap_are_not_joined(memory):
    source = memory.write(SPEECH)
    for text in ("Bees need water.", "Honey flows in June."):
        quote(memory, source, text)
    assert memory.read("bees honey", where=ONLY_QUOTES).text.splitlines()[1:] == [
        "[1] Bees need water.",
        "[2] Honey flows in June.",
    ]


def test_paraphrases_and_quotes_of_other_revisions_are_printed_in_full(memory):
    source = memory.write(SPEECH)
    quote(memory, source, "Hives face south.")
    memory.write("Hives look south.", sources=[am.Cite(source.ref, 17, 34)], thread="quotes")
    quote(memory, memory.revise(source.ref, SPEECH + " The end."), "Hives face south.")
    assert memory.read("hives", where=ONLY_QUOTES).text.count("Hives") == 3


def test_overlapping_quotes_fit_a_budget_that_would_not_hold_them_apart(target):
    with am.open(target, embedder=None, tokenizer=len) as memory:
        source = memory.write("Start " + "bees hum " * 40 + "end")
        quotes = [quote(memory, source, source.text[:-4]), quote(memory, source, source.text[6:])]
        recall = memory.read("bees", where=ONLY_QUOTES, tokens=450)
    assert recall.items == quotes
    assert recall.token_count == len(recall.text) <= 450
