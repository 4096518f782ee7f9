import pytest
from hypothesis import given
from hypothesis import strategies as st

from atom_memory._context.token_count import estimate_tokens

# Each text with its real count under cl100k_base and o200k_base (both from tiktoken), and under
# HuggingFaceTB/SmolLM2-135M-Instruct where the text is ASCII: that vocabulary has little else.
CHAT = [
    (
        "Morning! I finally booked the train, so we should get there a little before lunch. Want me to bring anything?",
        24,
        24,
        26,
    ),
    (
        "We talked it over last night and decided to keep the old kitchen table. It holds too many memories to sell.",
        23,
        23,
        23,
    ),
    ("Sorry, I missed your call. The dentist ran late and then my phone died on the way home.", 21, 21, 21),
    ("おはよう!今日の打ち合わせは午後からに変わったみたい。資料はあとで送っておくね。", 41, 29, None),
    ("週末は家族で京都に行ってきました。紅葉がきれいで、また来年も行きたいです。", 37, 30, None),
    ("すみません、その件はまだ確認できていません。明日の朝までにお返事します。", 37, 23, None),
]
OTHER = [
    ("4096 18 3.14159 2027-01-15 09:41:07 1,250,000 7 0.003", 34, 34, 53),
    ('def total(rows):\n    return sum(row["price"] * row.get("count", 1) for row in rows if row)\n', 27, 27, 31),
    ("SELECT u.id, COUNT(*) AS n FROM users u JOIN orders o ON o.user_id = u.id GROUP BY 1;", 26, 26, 34),
    ("https://example.com/docs/v2/items?id=83f1c2&sort=-created_at#L120", 23, 23, 32),
    ("7c9e41d2-05ab-4f68-b3e7-d19a62c0f584", 26, 26, 35),
    ("dGhlIHF1aWNrIGJyb3duIGZveA9Zk2Lw+Xp0Qm==", 31, 30, 33),
    ("🎉🙏😂👍🏽❤️🇯🇵👨\u200d👩\u200d👧", 36, 20, None),
    ("Встреча перенесена на пятницу, пожалуйста, предупредите команду.", 30, 18, None),
    ("회의가 금요일로 변경되었으니 팀에 알려 주세요.", 24, 15, None),
    ("会议改到星期五了,请通知团队成员。", 18, 12, None),
]


@pytest.mark.parametrize("sample", CHAT + OTHER, ids=range(len(CHAT + OTHER)))
def test_the_estimate_is_not_below_a_real_count(sample):
    text, *counts = sample
    assert estimate_tokens(text) >= max(count for count in counts if count is not None)


@pytest.mark.parametrize("english", [True, False])
def test_plain_chat_wastes_little_of_the_budget(english):
    samples = [(text, cl100k) for text, cl100k, *_ in CHAT if text.isascii() == english]
    assert sum(estimate_tokens(text) for text, _ in samples) <= 1.35 * sum(count for _, count in samples)


@given(st.lists(st.text()))
def test_pieces_add_up_to_the_whole_apart_from_rounding(pieces):
    whole = estimate_tokens("".join(pieces))
    assert whole <= sum(map(estimate_tokens, pieces)) <= whole + len(pieces)


def test_empty_text_is_free():
    assert estimate_tokens("") == 0


@pytest.mark.parametrize("character", [" ", "\0", "e", "é", "\ud800", "\U0010ffff"], ids=ascii)
def test_any_character_costs_something(character):
    assert estimate_tokens(character) >= 1
