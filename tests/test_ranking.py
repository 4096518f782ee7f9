"""Signals for the way people chat, and the reranker."""

import random

import numpy as np
import pytest
from helpers import HOUR, MONDAY, ordered, write_all

import atom_memory as am


def talk(memory, thread, *lines):
    said = [line.split(": ") for line in lines]
    memory.ingest([am.Message(text, author=author, thread=thread, time=MONDAY) for author, text in said])


def scores(memory, query, **options):
    return {(atom.author, atom.text): atom.score for atom in memory.search(query, limit=50, **options).items}


def test_an_answer_borrows_the_words_of_its_question(memory):
    talk(memory, "a", "Ann: your holiday?", "Bo: by train")
    talk(memory, "b", "Ann: your commute?", "Cy: by train")
    found = scores(memory, "holiday train")
    assert found["Bo", "by train"] > 3 * found["Cy", "by train"]
    alone = scores(memory, "holiday train", depth=0)
    assert alone["Bo", "by train"] == alone["Cy", "by train"]


def test_a_match_carries_further_over_short_messages_than_over_long_ones(memory):
    talk(memory, "a", "Ann: holiday", "Ann: hm", "Ann: so", "Bo: Kyoto")
    talk(memory, "b", "Ann: holiday", *[f"Ann: {'hm ' * 50}"] * 2, "Cy: Kyoto")
    found = scores(memory, "holiday")
    assert found["Bo", "Kyoto"] > found["Cy", "Kyoto"]


@pytest.mark.parametrize(("author", "called"), [("Melanie", "Mel"), ("emi", "Emily"), ("kenji88", "Kenji")])
def test_a_nickname_or_a_handle_names_its_author(memory, author, called):
    talk(memory, "a", f"{author}: green tea")
    talk(memory, "b", "Bo: green tea")
    found = scores(memory, f"What tea does {called} like?")
    assert found[author, "green tea"] == pytest.approx(2 * found["Bo", "green tea"])


@pytest.mark.parametrize(
    ("author", "query"), [("Sam", "tea at Samsung"), ("Chris", "tea at Christmas"), ("Teagan", "Tea")]
)
def test_a_word_that_only_starts_like_a_name_names_nobody(memory, author, query):
    talk(memory, "a", f"{author}: green tea")
    talk(memory, "b", "Bo: green tea")
    assert len(set(scores(memory, query).values())) == 1


class Preferring:
    def __init__(self, word):
        self.word = word

    def score(self, query, texts):
        return [text.count(self.word) for text in texts]


def test_a_reranker_reorders_search_and_read_and_pages_repeat_nothing(open_memory):
    memory = open_memory(reranker=Preferring("green"))
    write_all(memory, ["tea", "green tea", "black tea"])
    first = memory.search("tea", limit=1)
    assert ordered(first) + ordered(memory.search("tea", cursor=first.cursor)) == ["green tea", "tea", "black tea"]
    assert max(memory.read("tea").items, key=lambda atom: atom.score).text == "green tea"


def test_a_failing_reranker_leaves_the_first_order_and_says_so(open_memory):
    memory = open_memory(reranker=Preferring(None))
    write_all(memory, ["tea", "green tea"])
    page = memory.search("tea")
    assert ordered(page) == ["tea", "green tea"] and "reranker failed" in page.diagnostics.warnings[0]


def test_the_local_reranker_agrees_with_sentence_transformers():
    key = "The spare key is under the blue flowerpot."
    cases = {
        "Where did I leave the spare key?": {key: 1.05, "We chose Postgres for transactional DDL.": -7.71},
        "合鍵はどこ？": {"合鍵は植木鉢の下にあります。": 5.62, "来週は京都へ出張です。": -4.35, key: 1.36},
    }
    for query, expected in cases.items():
        assert np.abs(am.LocalReranker().score(query, list(expected)) - list(expected.values())).max() < 1


def test_after_purges_a_conversation_ranks_as_it_does_in_a_new_process(path):
    chance, time = random.Random(0), MONDAY
    with am.open(path, embedder=None) as memory:
        for n in range(150):
            time += chance.choice([-2, 0, 0, 1, 2, 4]) * HOUR
            memory.write(chance.choice(["tea", "rain", "hm?"]), thread=chance.choice("ab"), time=time, author=f"a{n}")
            memory.search("tea")
            if n % 2:
                memory.purge(chance.choice(memory.list().items[-6:]).ref)
                with am.open(path, embedder=None) as fresh:
                    assert scores(memory, f"tea a{n}") == pytest.approx(scores(fresh, f"tea a{n}"))
