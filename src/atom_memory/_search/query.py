"""Reads a query: whom and when it asks about, and what is left to match."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from .._index.arrays import Array, distinct
from .._index.words import Authors, is_stop, terms_of
from .dates import DateRange, find_ranges

_FIRST_PERSON = re.compile(
    r"\b(?:i|my|me|mine|myself)\b|私(?![立鉄有服物語的])|僕|俺|わたし|あたし|ぼく", re.IGNORECASE
)
_NAME_SUFFIX = re.compile(r"['’]s\b|さん|くん|ちゃん|君|様|氏|")
_SIDE_CHARACTERS = 1500
# A name says who spoke more often than what was said, but it still finds the messages about that person.
_NAME_WEIGHT = 0.1


@dataclass
class Probe:
    """One text to match, by its terms and its vector."""

    text: str
    terms: Array
    term_weights: Array
    weight: float
    vector: Array | None = None


@dataclass(frozen=True)
class Query:
    """`authors` has, for each policy, the codes of those named. `name_terms` are the terms of their names.

    A `bare` query is nothing but names and stop words.
    """

    probes: list[Probe]
    authors: list[set[int]]
    name_terms: Array
    ranges: list[DateRange]
    bare: bool


def parse_query(
    text: str, side_texts: Sequence[str], side_weight: float, authors: Sequence[Authors], asker: str, today: date
) -> Query:
    typed, text = text, unicodedata.normalize("NFKC", text)
    named: list[set[int]] = []
    name_spans: set[tuple[int, int]] = set()
    first_person = _FIRST_PERSON.search(text)
    for known in authors:
        named.append(set(known.called(asker)) if first_person else set())
        for start, end, codes in known.mentions(text):
            name_spans.add((start, end))
            named[-1] |= codes

    rest, names = _split_names(text, sorted(name_spans))
    # These are guesses, so they stay in the text to match.
    for codes, known in zip(named, authors, strict=True):
        codes |= known.resembled(rest)
    terms, places = terms_of([rest, names, asker if first_person else ""])
    name_terms = distinct(terms[places > 0])
    topical = distinct(terms[(places == 0) & ~is_stop(terms)])
    if len(topical):
        of_names = np.array(sorted({*terms[places == 1].tolist()} - {*topical.tolist()}), np.uint64)
        weights = np.array([1.0] * len(topical) + [_NAME_WEIGHT] * len(of_names))
        probe = Probe(rest, np.concatenate([topical, of_names]), weights, 1.0)
    else:
        terms = distinct(terms[places == (1 if names else 0)])
        probe = Probe(typed, terms, np.ones(len(terms)), 1.0)
    return Query(
        [probe, *_side_probe(side_texts, side_weight)], named, name_terms, find_ranges(text, today), not len(topical)
    )


def _split_names(text: str, name_spans: Sequence[tuple[int, int]]) -> tuple[str, str]:
    rest, reached = [], 0
    for start, end in name_spans:
        rest.append(text[reached:start])
        suffix = _NAME_SUFFIX.match(text, end)
        reached = max(reached, suffix.end() if suffix else end)
    if not rest:
        return text, ""
    return " ".join(" ".join([*rest, text[reached:]]).split()), " ".join(text[start:end] for start, end in name_spans)


def _side_probe(texts: Sequence[str], weight: float) -> list[Probe]:
    """Makes one probe of the context that comes with a query. Its weight is fixed, so it cannot drown the query."""
    texts = [text for text in texts if text.strip()][-16:]
    if not texts or not weight:
        return []
    text = "\n".join(text[-(_SIDE_CHARACTERS // len(texts)) :] for text in texts)
    terms, _ = terms_of([text])
    terms = distinct(terms[~is_stop(terms)])
    return [Probe(text, terms, np.ones(len(terms)), weight)]
