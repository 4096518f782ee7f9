"""What a query finds, by words, links and meaning."""

import pytest
from helpers import HOUR, MONDAY, ordered, pages, tries, write_all
from hypothesis import given, settings
from hypothesis import strategies as st
from team import required, texts

import atom_memory as am


def scores(page):
    return {atom.text: atom.score for atom in page.items}


@pytest.mark.parametrize(("query", "other"), [("invoice", "Ask Noor."), ("noor", "Send the invoice.")])
def test_an_atom_with_no_matching_word_is_found_through_a_link_either_way(memory, query, other):
    memory.write("Send the invoice.", links={"next": memory.write("Ask Noor.").ref})
    memory.write("Unrelated.")
    assert ordered(memory.search(query))[1:] == [other]
    assert other in ordered(memory.read(query))
    assert other not in ordered(memory.search(query, depth=0))


def test_depth_counts_the_links_that_are_followed(memory):
    invoice, noor = write_all(memory, ["Send the invoice.", "Noor"])
    memory.write("is in charge", links={"task": invoice.ref, "person": noor.ref})
    memory.write("Desk four.", links={"of": noor.ref})
    chain = ["Send the invoice.", "is in charge", "Noor", "Desk four."]
    assert [ordered(memory.search("invoice", depth=depth)) for depth in range(4)] == [chain[:n] for n in range(1, 5)]


def test_a_relation_is_found_by_its_own_text(memory):
    ann, bo = write_all(memory, ["Ann", "Bo"])
    memory.write("mentors", links={"senior": ann.ref, "junior": bo.ref})
    assert ordered(memory.search("mentor", depth=0)) == ["mentors"]
    assert texts(memory.search("mentor")) == {"mentors", "Ann", "Bo"}


def test_a_role_weighted_zero_is_not_followed_but_still_required(open_memory):
    memory = open_memory(ranking=am.Ranking(roles={"tag": 0, "condition": 0, "weak": 0.5}))
    tag, weak, strong, condition = write_all(memory, ["tagged", "faint", "firm", "Ask first."])
    memory.write("invoice", links={"tag": tag.ref, "weak": weak.ref, "see": strong.ref, **required(condition)})
    assert ordered(memory.search("invoice")) == ["invoice", "firm", "faint"]
    assert ordered(memory.search("tagged")) == ["tagged"]
    assert "Ask first." in ordered(memory.read("invoice"))


def test_a_repeated_link_adds_no_weight(memory):
    once, often = write_all(memory, ["single", "repeated"])
    memory.write("invoice", links=[("see", once.ref), *[("see", often.ref)] * 20, ("also", often.ref)])
    found = scores(memory.search("invoice"))
    assert found["single"] == found["repeated"]


def test_a_link_that_a_revision_dropped_is_not_followed(memory):
    old, new = write_all(memory, ["before", "after"])
    invoice = memory.write("invoice", links={"see": old.ref})
    assert ordered(memory.search("invoice")) == ["invoice", "before"]
    memory.revise(invoice.ref, "invoice", links={"see": new.ref})
    assert ordered(memory.search("invoice")) == ["invoice", "after"]


def test_the_spokes_of_a_hub_do_not_swamp_the_result(memory):
    hub, near = write_all(memory, ["Everything", "Ask Noor."])
    write_all(memory, [f"spoke {n}" for n in range(500)], links={"in": hub.ref})
    memory.write("Send the invoice.", links={"in": hub.ref, "next": near.ref})
    memory.write("An invoice came late last year.")
    best = {"Send the invoice.", "An invoice came late last year.", "Ask Noor."}
    assert texts(memory.search("invoice", limit=3)) == best


def test_a_hub_does_not_outrank_the_matches_that_point_at_it(memory):
    write_all(memory, [f"invoice {n}" for n in range(100)], links={"in": memory.write("Everything").ref})
    assert "Everything" not in ordered(memory.search("invoice"))


SYNTAX = ["don't", "C++", "C#", "a-b", '"', "NOT", "%", "?", "*", "_", "\\", "(", "x OR", "NEAR(", "'; --", "🎉", "ね"]


@pytest.mark.parametrize("query", SYNTAX)
def test_a_query_is_only_text(memory, query):
    write_all(memory, [f"left {query} right", "plain c"])
    assert ordered(memory.search(query)) == ordered(memory.read(query)) == [f"left {query} right"]


@settings(max_examples=tries(150), deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1).filter(str.strip))
def test_any_text_finds_itself(text):
    with am.open(embedder=None) as memory:
        memory.write(text, author="Ann")
        assert ordered(memory.search(text)) == [text]


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("京都", "来月は京都へ行きます。"),
        ("猫", "うちの子猫は白いです。"),
        ("花生", "落花生のアレルギーがあります。"),
        ("K93T", "予約番号はK93Tです。"),
        ("k93t", "予約番号はＫ９３Ｔです。"),
        ("ｋ９３ｔ", "Booking K93T is paid."),
        ("ｶﾞｲﾄﾞ", "観光ガイドを買った。"),
        ("ガイド", "観光ｶﾞｲﾄﾞを買った。"),
        ("CAFE", "Meet at the café."),
        ("invited", "We are inviting guests."),
        ("％", "５０％引きです。"),
    ],
)
def test_words_are_found_in_any_script_width_and_case(memory, query, text):
    write_all(memory, [text, "明日は雨です。", "Booking K94T is open."])
    assert ordered(memory.search(query)) == [text]


def test_a_whole_word_outranks_its_scattered_characters(memory):
    write_all(memory, ["来月は京都へ行きます。", "都の北京"])
    assert ordered(memory.search("京都"))[0] == "来月は京都へ行きます。"


def test_a_query_of_stop_words_still_finds_its_atoms(memory):
    write_all(memory, ["To be or not to be.", "We saw The Who.", "Lunch."])
    assert ordered(memory.search("to be or not to be")) == ["To be or not to be."]
    assert ordered(memory.search("the who")) == ["We saw The Who."]


@pytest.mark.parametrize(
    ("name", "query"), [("Emi Tanaka", "Emi Tanaka"), ("Emi Tanaka", "emi"), ("田中恵美", "田中さん"), ("Will", "Will")]
)
def test_a_name_alone_finds_what_they_said_and_what_was_said_of_them(memory, name, query):
    memory.write("Lunch.", author=name)
    memory.write(f"Ask {name}.", author="Bo")
    memory.write("Dinner.", author="Bo")
    assert texts(memory.search(query)) == {"Lunch.", f"Ask {name}."}


def test_a_named_author_or_the_asker_comes_first(memory):
    for author in ("Ann", "user", "Bo"):
        memory.write("Allergic to nuts.", author=author)
    assert memory.search("Is Ann allergic?").items[0].author == "Ann"
    assert memory.search("Am I allergic?").items[0].author == "user"
    assert memory.search("Am I allergic?", asker="Ann").items[0].author == "Ann"


def test_an_answer_is_found_beside_its_question(open_memory, embedder):
    memory = open_memory(embedder=embedder)
    chat = ["Where is the spare key?", "Under the mat.", "Thanks."]
    memory.ingest([am.Message(text, thread="home", time=MONDAY) for text in chat])
    memory.ingest([am.Message(f"Filler {n}.", thread=str(n), time=MONDAY + HOUR) for n in range(20)])
    assert ordered(memory.search("spare key"))[:2] == chat[:2]


@pytest.mark.parametrize("query", ["", "  ", "\n\t\u3000", "a\0b", "\udc00"], ids=ascii)
def test_a_blank_or_broken_query_is_refused(memory, query):
    with pytest.raises(am.InvalidInput):
        memory.search(query)
    with pytest.raises(am.InvalidInput):
        memory.read(query, context="Some context.")


def test_an_unused_policy_answers_with_nothing(open_memory, embedder):
    memory = open_memory(embedder=embedder)
    for query in ("anything", "%", "Ann in March 2024"):
        assert memory.search(query, where=am.Where(author="Ann")).items == memory.read(query).items == []
    assert memory.list().items == []


def test_pages_join_to_the_whole_ranking_best_first(memory):
    write_all(memory, [f"tea {n} " + "and more words " * (n % 7) for n in range(150)])
    whole = memory.search("tea", limit=150)
    assert whole.cursor is None
    assert [atom.score for atom in whole.items] == sorted(scores(whole).values(), reverse=True)
    assert [atom for page in pages(memory.search, "tea", limit=40) for atom in page.items] == whole.items


def test_similarity_is_the_cosine_and_a_minimum_cuts_below_it(open_memory, embedder):
    memory = open_memory(embedder=embedder)
    write_all(memory, ["cat", "cat dog", "ship"])
    assert [atom.similarity for atom in memory.search("catish").items] == pytest.approx([1, 0.71, 0], abs=0.12)
    assert ordered(memory.search("catish", min_similarity=0.5)) == ["cat", "cat dog"]
    assert memory.read("unrelated", min_similarity=0.5).text == ""


@pytest.fixture(scope="module")
def household():
    with am.open(embedder=am.LocalEmbedder()) as memory:
        write_all(memory, ["I am allergic to peanuts.", "The car needs new tyres.", "Rent is due on the first."])
        write_all(memory, ["来週、歯医者の予約があります。", "うちの猫は窓辺で寝るのが好きです。"])
        memory.write("You can invite outside guests.", links=required(memory.write("An admin has to sign off.")))
        yield memory


@pytest.mark.parametrize(
    ("query", "answer"),
    [
        ("Which foods make me ill?", "peanuts"),
        ("vehicle maintenance", "tyres"),
        ("飼っている動物は何?", "猫"),
        ("家賃の支払日はいつ?", "Rent"),
        ("When is the dentist appointment?", "歯医者"),
    ],
)
def test_the_default_embedder_finds_by_meaning_in_and_across_languages(household, query, answer):
    page = household.search(query)
    assert answer in page.items[0].text
    assert page.diagnostics.index == "ready"


def test_with_the_default_embedder_a_claim_found_by_meaning_brings_its_condition(household):
    recall = household.read("社外の人を招待できますか?", min_similarity=0.7)
    assert ordered(recall) == ["You can invite outside guests.", "An admin has to sign off."]
