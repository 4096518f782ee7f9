from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from atom_memory._search.dates import DateRange, find_ranges

TODAY = date(2024, 6, 12)  # A Wednesday.


def period(text):
    """Read "first..last" or one day. Both ends are included, and a day without a year is yearly."""
    days = text.split("..")
    yearly = len(days[0]) == len("05-08")
    first, last = (date.fromisoformat("2000-" * yearly + day) for day in (days[0], days[-1]))
    return DateRange(first, last + timedelta(days=1), yearly)


def cases(table):
    rows = [(query, [period(p) for p in periods.split()]) for periods, queries in table.items() for query in queries]
    return pytest.mark.parametrize(("query", "expected"), rows, ids=[query for query, _ in rows])


@cases(
    {
        "2023-05-08": [
            *("What happened on 8 May, 2023?", "May 8th 2023", "may 8, 2023", "the 8th of May 2023", "May 8,2023"),
            *("2023-05-08", "at 2023-05-08T10:00", "2023/5/8の会議", "8-May-2023", "May-08-2023", "May 8 last year"),
            *("2023年5月8日に何をした?", "令和5年5月8日", "去年の5月8日", "二〇二三年五月八日", "May  8\n2023"),
            "the last week before 8 May 2023",
        ],
        "2023-05-01..2023-05-31": ["May 2023", "in May, 2023", "May of 2023", "2023-05", "2023年5月", "昨年の5月"],
        "2023-09-01..2023-09-30": ["Sept. 2023", "SEP 2023"],
        "2023-01-01..2023-12-31": ["Where did I live in 2023?", "during 2023", "2023年の旅行", "令和5年"],
        "2019-01-01..2019-12-31": ["令和元年", "平成31年"],
        "2023-04-01..2024-03-31": ["2023年度の予算"],
        "1990-01-01..1999-12-31": ["1990年代"],
        "2024-01-02 2024-02-01": ["01/02/2024", "1/2/24"],
        "2024-02-13": ["13/02/2024", "02/13/2024", "13.2.2024"],
        "2024-02-02": ["02/02/2024", "2024-02-02, I mean 2 Feb 2024"],
    }
)
def test_a_date_with_a_year_is_found_however_it_is_written(query, expected):
    assert find_ranges(query, TODAY) == expected


@cases(
    {
        "03-01..03-31": ["in March", "what did we do in march?", "3月の予定", "三月"],
        "05-08": ["May 8", "on may 8 at noon", "8th May", "5月8日", "5/8(月)", "What did June say on May 8?"],
        "12-01..12-31": ["the December release", "十二月"],
        "02-29": ["February 29"],
        "05-01..05-31 06-01..06-30": ["in May or June", "5月と6月"],
    }
)
def test_a_date_without_a_year_is_yearly(query, expected):
    assert find_ranges(query, TODAY) == expected


@cases(
    {
        "2023-05-01..2023-05-10": ["early May 2023", "the beginning of May 2023", "2023年5月上旬"],
        "05-11..05-20": ["mid-May", "the middle of May", "5月中旬"],
        "2023-02-21..2023-02-28": ["late February 2023", "the end of February 2023", "2023年2月の下旬"],
        "2023-05-01..2023-05-07": ["the first week of May 2023", "2023年5月第1週"],
        "2023-05-25..2023-05-31": ["the last week of May 2023", "last week of May, 2023"],
        "2024-05-21..2024-05-31": ["the end of last month", "先月末"],
        "2023-01-01..2023-06-30": ["the first half of 2023", "2023年前半"],
        "2023-09-01..2023-12-31": ["late 2023"],
        "2023-06-01..2023-08-31": ["summer 2023", "the summer of 2023", "2023年の夏", "去年の夏", "last summer"],
        "2022-12-01..2023-02-28 2023-12-01..2024-02-29": ["winter 2023"],
    }
)
def test_parts_and_seasons_narrow_the_period(query, expected):
    assert find_ranges(query, TODAY) == expected


@cases(
    {
        "2023-08-11..2023-08-15": [
            *("between August 11 and August 15 2023", "from 11 August 2023 to 15 August", "August 11-15, 2023"),
            *("between 11 and 15 August 2023", "2023-08-11 to 2023-08-15", "2023年8月11日から15日まで"),
        ],
        "03-01..05-31": ["between March and May", "from March to May", "3月から5月", "3月〜5月"],
        "2022-11-01..2023-02-28": ["between November and February 2023", "2022年11月から2月"],
        "11-01..12-31 01-01..02-29": ["from November to February"],
        "2020-01-01..2022-12-31": ["between 2020 and 2022", "in 2020-2022"],
        "2023-05-01..2023-05-31 2023-07-01..2023-07-31": ["in May and July 2023"],
    }
)
def test_a_range_covers_both_ends_and_shares_its_year(query, expected):
    assert find_ranges(query, TODAY) == expected


@cases(
    {
        "2024-06-12": ["today", "this morning", "今日の予定"],
        "2024-06-11": ["Yesterday's call", "last night", "昨日"],
        "2024-06-10": ["the day before yesterday", "two days ago", "一昨日", "おととい"],
        "2024-06-09": ["3 days ago", "3日前", "三日前"],
        "2024-06-07": ["last Friday", "先週の金曜日"],
        "2024-06-05": ["last Wednesday"],
        "2024-06-08..2024-06-09": ["last weekend", "先週末"],
        "2024-06-07..2024-06-10": ["a few days ago", "数日前"],
        "2024-06-10..2024-06-16": ["this week", "今週"],
        "2024-06-03..2024-06-09": ["last week", "a week ago", "先週"],
        "2024-05-27..2024-06-02": ["2 weeks ago", "先々週", "2週間前"],
        "2024-05-01..2024-05-31": ["last month", "last May", "先月"],
        "2024-05-20": ["先月20日", "last May 20"],
        "2024-03-01..2024-03-31": ["last March", "three months ago", "3ヶ月前", "今年の3月"],
        "2023-06-01..2023-06-30": ["last June"],
        "2023-01-01..2023-12-31": ["last year", "去年", "1年前"],
        "2022-01-01..2022-12-31": ["一昨年"],
        "2024-06-05..2024-06-12": ["in the past week", "the last 7 days", "ここ1週間"],
    }
)
def test_relative_dates_count_from_today(query, expected):
    assert find_ranges(query, TODAY) == expected


@pytest.mark.parametrize(
    "query",
    [
        *("", "Where does Ann work?", "May I invite a guest?", "This may help", "version 2 may break it"),
        *("May 3 guests come?", "the sign in may fail", "We march 5 miles", "They march on", "What did May say?"),
        *("a gift for June", "Is April in June's team?", "I gave April 20 dollars", "Did Jan call?", "May and June"),
        *("port 2023", "it costs $2023", "in 8080", "in 2000 words", "a price of 1999", "v2023.5.8", "10.1.20.24"),
        *("her last year at school", "my last name", "1/2 cup", "a spring in the fall"),
        *("3ヶ月かかる", "3か月", "3日かかる", "2000円", "2000年前の遺跡", "出発の3日前", "毎週月曜日", "日本の年金"),
    ],
)
def test_words_and_numbers_that_only_look_like_dates_name_nothing(query):
    assert find_ranges(query, TODAY) == []


@pytest.mark.parametrize(
    "query", ["February 30, 2023", "2023-13-45", "31/31/2023", "13月", "2023年2月29日", "0月0日", "十十月"]
)
def test_an_impossible_date_names_nothing(query):
    assert find_ranges(query, TODAY) == []


PIECES = [
    *("May", "february", "last", "next", "this", "week", "year", "winter", "Friday", "ago", "days", "between", "and"),
    *("to", "in", "end of", "first half of", "last week of", "the", "0", "2", "29", "31", "999", "2023", "-", "/"),
    *("年", "月", "日", "前", "から", "と", "十", "令和", "去年", "先月", "先週", "末", "ここ", "ヶ月", "\ud800", "İ"),
]


@given(st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from(["", " "])), max_size=10), st.dates())
def test_any_mix_of_date_words_gives_well_formed_periods(pieces, today):
    for found in find_ranges("".join(word + gap for word, gap in pieces), today):
        assert found.start < found.end
        assert not found.yearly or date(2000, 1, 1) <= found.start < found.end <= date(2001, 1, 1)
