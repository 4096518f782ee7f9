"""How times are kept, shown and matched."""

import sys
from datetime import UTC, datetime, timedelta, timezone

import pytest
from helpers import MONDAY, ordered, run

import atom_memory as am

# Still 31 March in UTC.
APRIL_IN_TOKYO = datetime(2024, 4, 1, 2, 30, 15, 123456, timezone(timedelta(hours=9)))


@pytest.mark.parametrize(
    ("zone", "shown"),
    [
        (None, "2024-04-01T02:30:15.123456+09:00"),
        (UTC, "2024-03-31T17:30:15.123456+00:00"),
        ("America/New_York", "2024-03-31T13:30:15.123456-04:00"),
    ],
)
def test_a_time_is_shown_in_the_hosts_zone_or_else_as_it_was_given(open_memory, zone, shown):
    memory = open_memory(timezone=zone)
    memory.write("Landed.", time=APRIL_IN_TOKYO)
    recall = memory.read("landed")
    assert recall.items[0].time.isoformat() == shown
    assert recall.text == f"# {shown[:10]}\n[1] Landed."


@pytest.mark.parametrize(("zone", "in_april"), [(None, True), ("Asia/Tokyo", True), ("UTC", False)])
@pytest.mark.parametrize("query", ["What happened in April 2024?", "2024年4月に何があった?"])
def test_a_date_in_a_query_is_matched_in_the_same_zone(open_memory, zone, in_april, query):
    memory = open_memory(timezone=zone)
    memory.write("Landed.", time=APRIL_IN_TOKYO)
    assert ordered(memory.search(query)) == ["Landed."] * in_april


def test_a_naive_time_is_in_the_hosts_zone(open_memory):
    memory = open_memory(timezone="Asia/Tokyo")
    naive = APRIL_IN_TOKYO.replace(tzinfo=None)
    assert memory.write("Landed.", time=naive).time == APRIL_IN_TOKYO
    assert ordered(memory.list(am.Where(since=naive, until=naive + timedelta(seconds=1)))) == ["Landed."]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not read TZ")
def test_without_a_zone_a_naive_time_is_the_machines_local_time():
    code = """
        from datetime import datetime
        print(am.open(embedder=None).write("x", time=datetime(2024, 4, 1, 2, 30)).time.isoformat())
    """
    assert run(code, TZ="XYZ+3:30") == "2024-04-01T02:30:00-03:30"


def test_a_write_is_dated_by_the_clock_and_a_message_without_a_time_stays_undated(open_memory):
    memory = open_memory()
    memory.write("A note.")
    memory.ingest([am.Message("A message.")])
    assert [atom.time for atom in memory.list().items] == [MONDAY, None]
    assert memory.read("message").text == "[1] A message."


@pytest.mark.parametrize("year", [2, 1600, 1969, 9998])
def test_a_distant_time_is_kept(open_memory, year):
    memory, time = open_memory(timezone="Asia/Tokyo"), datetime(year, 12, 31, 23, 59, 59, 999999, UTC)
    memory.write("A party.", time=time)
    assert [atom.time for atom in memory.read("the party in December").items] == [time]
