"""Compare the default embedder's vectors with those of sentence-transformers, which must be installed.

With --write, also renew the reference vectors that the tests use.
"""

import argparse
import base64
import json
import unicodedata
from pathlib import Path

import numpy as np

from atom_memory._embedding import LocalEmbedder, spec

REFERENCE = Path(__file__).parent.parent / "tests" / "embedder_reference.json"
REQUIRED_COSINE = 0.99

ENGLISH = [
    "Where did I leave the spare key?",
    "Mina moved the dentist appointment to Thursday because the car is in the shop.",
    "ok",
    "lol no way!!! 😂😂 you actually ate the WHOLE thing??",
    "The invoice for March came to $4,210.55, due on 2025-04-15.",
    "We chose Postgres over MySQL for transactional DDL, and nobody has regretted it.",
    "I'm allergic to peanuts, so please keep satay off the menu.",
    "  Shopping:\n\n- eggs\n- oat milk\t(2)\n- batteries  ",
    "Glaciers retreat when summer melting outpaces the snow that winter adds.",
    "who is my manager",
]
JAPANESE = [
    "合鍵はどこに置いたっけ？",
    "来週の水曜日に京都へ出張するので、新幹線の切符を予約しておいてください。",
    "猫",
    "ｼｽﾃﾑのパスワードは９０日ごとに変更すること。",
    "えー、まじで？それはちょっと無理かも笑",
    "祖母の肉じゃがは、砂糖を控えめにしてみりんを多めに入れる。",
    "本番環境のAPIサーバーでtimeoutが増えたため、v2.3.1に戻しました。",
    "𠮷田さんは辛いものが苦手です。",
]
CODE = [
    "def mean(xs):\n    return sum(xs) / len(xs) if xs else 0.0\n",
    "SELECT name, count(*) FROM orders WHERE paid_at IS NULL GROUP BY 1 ORDER BY 2 DESC;",
    'const total = items.filter((x) => x.kind === "book").reduce((a, x) => a + x.price, 0);',
    '{"retries": 3, "hosts": ["a.example", "b.example"], "tls": true}',
    "error[E0382]: borrow of moved value: `config`\n  --> src/main.rs:14:22",
    "git rebase --onto main topic~3 topic",
]
OTHER = [
    "Die Besprechung wurde auf nächsten Montag verschoben.",
    "我对花生过敏，请不要放花生。",
    "내일 아침에 우산을 꼭 챙기세요.",
    "Поезд отправляется в семь утра.",
    "سأزور أختي في نهاية الأسبوع",
    "",
]
LONG = [
    " ".join(ENGLISH),
    "".join(JAPANESE),
    "\n".join(CODE),
    " ".join(ENGLISH + JAPANESE + CODE + OTHER),
    " ".join(ENGLISH * 80),
    "".join(JAPANESE * 80),
    "\n".join(CODE * 80),
]
GROUPS = {"English": ENGLISH, "Japanese": JAPANESE, "code": CODE, "other": OTHER, "long": LONG}
# Shown but not required: the reference's tokenizer leaves half-width voicing marks detached, and ours joins them.
VOICED_HALF_WIDTH = "ﾊﾟｽﾜｰﾄﾞは９０日ごとに変更すること。"
# (text, times repeated): repetition reaches past the token limit without making the file large.
TEST_CASES = [(text, 1) for text in ENGLISH[1:4] + JAPANESE[1:4] + [JAPANESE[-1], CODE[0], ""]]
TEST_CASES.append((f"{ENGLISH[5]} {JAPANESE[5]} ", 40))


def write_reference(model) -> None:
    cases = []
    for text, repeat in TEST_CASES:
        vector = model.encode(text * repeat, normalize_embeddings=True).astype("<f2")
        cases.append({"text": text, "repeat": repeat, "float16": base64.b64encode(vector.tobytes()).decode()})
    REFERENCE.write_text(json.dumps(cases, ensure_ascii=False, indent=1) + "\n", encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()

    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(spec.EMBEDDER.repository, revision=spec.EMBEDDER.revision, device="cpu").float()
    lowest = 1.0
    for name, texts in GROUPS.items():
        expected = model.encode(texts, normalize_embeddings=True)
        cosines = np.sum(LocalEmbedder().embed(texts, "document") * expected, axis=1)
        print(f"{name:9} {len(texts):3} texts  lowest {cosines.min():.4f}  mean {cosines.mean():.4f}")
        lowest = min(lowest, cosines.min())
    ours = LocalEmbedder().embed([VOICED_HALF_WIDTH], "document")[0]
    spellings = [VOICED_HALF_WIDTH, unicodedata.normalize("NFKC", VOICED_HALF_WIDTH)]
    as_written, full_width = model.encode(spellings, normalize_embeddings=True) @ ours
    print(f"voiced half-width kana: {as_written:.4f} as written, {full_width:.4f} against the full-width spelling")
    if arguments.write:
        write_reference(model)
    return 0 if lowest >= REQUIRED_COSINE else 1


if __name__ == "__main__":
    raise SystemExit(main())
