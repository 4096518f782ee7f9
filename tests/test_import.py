import json
import os
from datetime import UTC, datetime

import pytest

import atom_memory as am
from atom_memory.importers import History, check_history, files, import_history, parse_time


@pytest.fixture
def file_of(tmp_path):
    def write(*records, name="chat.jsonl"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        lines = [r if isinstance(r, bytes) else json.dumps(r, ensure_ascii=False).encode() for r in records]
        path.write_bytes(b"\n".join(lines))
        return path

    return write


def import_files(memory, *paths, **options):
    return import_history(memory, History(*paths, **options))


def counts(report):
    return report.added, report.revised, report.unchanged


def texts(memory):
    return [atom.text for atom in memory.list().items]


def test_synonyms_are_read_in_any_letter_case(file_of):
    record = {
        "Content": "hello",
        "messageId": 7.0,
        "SENDER": {"id": 12, "name": "Mei"},
        "Created At": 1740821400000,
        "conversation-id": "c1",
        "Title": "Plans",
        "parent_id": 6,
        "meta": {"mood": "calm"},
        "permalink": "https://example.com/7",
    }
    assert list(History(file_of(record))) == [
        am.Message(
            "hello",
            id="7",
            author="Mei",
            author_id="12",
            time=datetime(2025, 3, 1, 9, 30, tzinfo=UTC),
            thread="c1",
            thread_name="Plans",
            reply_to="6",
            metadata={"mood": "calm", "url": "https://example.com/7"},
        )
    ]


def test_an_empty_field_gives_way_to_its_synonym_and_zero_is_an_id(file_of):
    [message] = History(file_of({"text": "", "body": "hi", "author": None, "role": "Human", "id": 0}))
    assert (message.text, message.author, message.id) == ("hi", "user", "0")


def test_a_time_of_day_is_joined_with_its_date(file_of):
    [message] = History(file_of({"text": "hi", "date": "2025/3/1", "time": "9:30 PM"}))
    assert message.time == datetime(2025, 3, 1, 21, 30)


def test_a_byte_order_mark_crlf_blank_lines_and_line_separators_are_accepted(file_of):
    path = file_of(b'\xef\xbb\xbf{"text": "one"}\r', b"\r", b"  ", '{"text": "二\u2028三\x85四"}\r'.encode())
    assert [message.text for message in History(path)] == ["one", "二\u2028三\x85四"]


def test_each_conversation_line_is_a_thread_without_its_system_and_tool_turns(memory, file_of):
    parts = [{"type": "text", "text": "Look"}, {"type": "image_url", "image_url": {"url": "x"}}, "here"]
    turns = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": parts},
        {"role": "assistant", "content": None},
        {"role": "assistant", "tool_calls": [{"id": "1"}]},
        {"role": "tool", "content": "42"},
        {"role": "assistant", "content": "A cat."},
    ]
    path = file_of({"messages": turns}, {"Messages": [{"role": "user", "content": "Again"}], "created": 1740821400})
    report = import_files(memory, path)
    assert (report.added, report.skipped, report.reasons) == (3, 4, {"empty": 2, "system or tool message": 2})
    first, second, third = memory.list().items
    assert (first.author, first.text, second.author) == ("user", "Look\nhere", "assistant")
    assert first.thread == second.thread != third.thread
    assert third.time == datetime(2025, 3, 1, 9, 30, tzinfo=UTC)
    assert import_files(memory, path).unchanged == 3


def test_identical_messages_without_ids_are_all_kept_and_added_once(memory, file_of, monkeypatch):
    path = file_of(*[{"text": "ok"}] * 2, *[{"text": "ok", "author": "Mei", "time": "2025-03-01 09:30"}] * 2)
    assert import_files(memory, path).added == 4
    monkeypatch.chdir(path.parent)
    assert counts(import_files(memory, path.name)) == (0, 0, 4)


def test_an_edited_line_revises_its_message_and_an_appended_one_is_added(memory, file_of):
    import_files(memory, file_of({"text": "one"}, {"text": "two"}))
    report = import_files(memory, file_of({"text": "one"}, b"", {"text": "2"}, {"text": "three"}))
    assert counts(report) == (1, 1, 1)
    assert texts(memory) == ["one", "2", "three"]


def test_an_overlapping_export_without_ids_adds_only_what_is_new(memory, file_of):
    days = [{"text": f"day {day}", "time": f"2025-03-0{day}", "thread": "ops"} for day in (1, 2, 3)]
    import_files(memory, file_of(*days[:2]))
    assert counts(import_files(memory, file_of(*days[1:], name="later.jsonl"))) == (1, 0, 1)


@pytest.mark.parametrize("fields", [{}, {"id": 1}, {"thread": "general"}])
def test_files_of_one_name_in_two_folders_do_not_collide(memory, file_of, fields):
    import_files(memory, *(file_of({"text": folder, **fields}, name=f"{folder}/chat.jsonl") for folder in "ab"))
    assert texts(memory) == ["a", "b"]


def test_a_named_thread_lets_a_file_move(memory, file_of):
    here, there = file_of({"text": "hi"}), file_of({"text": "hi"}, name="moved.jsonl")
    import_files(memory, here, thread="diary")
    assert import_files(memory, there, thread="diary").unchanged == 1
    with pytest.raises(am.InvalidInput, match="has the id"):
        import_files(memory, here, file_of({"text": "other"}, name="other.jsonl"), thread="diary")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"text": "cut', "not valid JSON (Unterminated string"),
        pytest.param(b"[" * 100_000, "levels deep", id="deep"),
        (b'["text"]', "must be an object"),
        ({"words": "hi"}, "no field named text"),
        ({"text": {"a": 1}}, "text must be a string"),
        ({"text": "a\0b"}, "NUL"),
        (b'{"text": "\\ud83d"}', "lone surrogate"),
        ({"text": "hi", "time": "soon"}, "'soon' is not a whole date"),
        ({"text": "hi", "time": "01/02/2025"}, "ambiguous"),
        ({"text": "hi", "metadata": [1]}, "metadata must be a JSON object"),
        (b'{"text": "hi", "metadata": {"n": NaN}}', "JSON values only"),
        ({"text": "other", "id": "1"}, "has the id '1' too"),
        ({"messages": "hi"}, "no list of messages"),
        ({"messages": [{"content": "hi"}, 5]}, "must be an object"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_stored(memory, file_of, line, cause):
    good, bad = file_of({"text": "fine"}, name="good.jsonl"), file_of({"text": "fine", "id": "1"}, b"", line)
    with pytest.raises(am.InvalidInput) as caught:
        import_files(memory, good, bad)
    assert str(caught.value).startswith(f"{bad}, line 3")
    assert cause in str(caught.value)
    assert texts(memory) == []


def test_a_repeated_id_with_an_edit_time_is_an_edit(memory, file_of):
    import_files(memory, file_of({"text": "old", "id": 1}, {"text": "new", "id": 1, "edited_at": "2025-03-01"}))
    assert texts(memory) == ["new"]


def test_a_line_past_the_limit_is_refused(file_of, monkeypatch):
    monkeypatch.setattr(files, "RECORD_CHARACTERS", 1 << 20)
    with pytest.raises(am.LimitExceeded, match="line 1, is longer than 1,048,576"):
        list(History(file_of({"text": "a" * (1 << 20)})))


@pytest.mark.parametrize("records", [[], [b"", b" "], [{"messages": []}], [{"text": " "}]])
def test_a_file_without_messages_is_an_error(memory, file_of, records):
    with pytest.raises(am.InvalidInput, match=r"no messages|is empty"):
        import_files(memory, file_of(*records))


def test_a_missing_file_an_empty_folder_and_a_pipe_are_refused(memory, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in [("absent", "does not exist"), (".", "holds no messages"), ("pipe", "not a regular file")]:
        with pytest.raises(am.InvalidInput, match=cause):
            import_files(memory, tmp_path / name)


def test_lines_appended_after_the_check_wait_for_the_next_import(memory, file_of):
    checked = check_history(memory, History(file_of({"text": "one", "likes": 3})))
    file_of({"text": "one", "likes": 3}, b'{"text": "half wri')
    report = checked.store(memory)
    assert (report.ignored_fields, report.added) == (["likes"], 1)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("2025-03-01T09:30:00Z", "2025-03-01T09:30:00+00:00"),
        ("2025-03-01 09:30:00 UTC", "2025-03-01T09:30:00+00:00"),
        ("2025-03-01 9:30:00.25 +0900", "2025-03-01T09:30:00.250000+09:00"),
        ("2025/3/1 9:30 JST", "2025-03-01T09:30:00+09:00"),
        ("２０２５年３月１日（土） 午後１時４０分", "2025-03-01T13:40:00"),
        ("2025年3月1日9:30", "2025-03-01T09:30:00"),
        ("Sat, 01 Mar 2025 09:30:00 GMT", "2025-03-01T09:30:00+00:00"),
        ("March 1st, 2025 at 12:05 AM", "2025-03-01T00:05:00"),
        ("25.03.2025", "2025-03-25T00:00:00"),
        ("3/25/2025, 12:30:15 PM", "2025-03-25T12:30:15"),
        ("03/03/2025", "2025-03-03T00:00:00"),
        (20250301, "2025-03-01T00:00:00"),
        ("202503010930", "2025-03-01T09:30:00"),
        (1740821400, "2025-03-01T09:30:00+00:00"),
        ("1740821400.000100", "2025-03-01T09:30:00.000100+00:00"),
        (1740821400123, "2025-03-01T09:30:00.123000+00:00"),
        (1740821400 * 10**9, "2025-03-01T09:30:00+00:00"),
    ],
)
def test_the_usual_spellings_of_a_time_are_read(value, expected):
    assert parse_time(str(value)) == datetime.fromisoformat(expected)


@pytest.mark.parametrize("value", ["2025-02-30", "1/2/25", "09:30", 45717, "2025-03-01 09:30 CST", "March 2025", True])
def test_a_time_that_would_need_a_guess_is_refused(value):
    with pytest.raises(am.InvalidInput, match=r"whole date|ambiguous|no count of seconds"):
        parse_time(str(value))


def test_a_date_order_settles_an_ambiguous_date_and_is_never_overruled(file_of):
    path = file_of({"text": "hi", "time": "01/02/2025"})
    assert [next(iter(History(path, date_order=order))).time.month for order in ("dmy", "mdy")] == [2, 1]
    with pytest.raises(am.InvalidInput, match="does not fit the date order"):
        list(History(file_of({"text": "hi", "time": "25/03/2025"}), date_order="mdy"))


def test_another_date_of_the_file_settles_the_order(file_of):
    path = file_of({"text": "a", "time": "01/02/2025"}, {"text": "b", "time": "25/02/2025"})
    assert [message.time.month for message in History(path)] == [2, 2]


def test_a_time_without_an_offset_is_in_the_chosen_zone_and_keeps_its_id(file_of):
    path = file_of({"text": "a", "time": "2025-03-01 09:30"})
    [tokyo], [lima] = History(path, timezone="Asia/Tokyo"), History(path, timezone="America/Lima")
    assert (tokyo.time.isoformat(), tokyo.id) == ("2025-03-01T09:30:00+09:00", lima.id)


def test_another_encoding_is_refused_with_the_flag_that_reads_it(file_of):
    for encoding in ("cp932", "utf-16"):
        path = file_of('{"text": "日本語"}'.encode(encoding))
        with pytest.raises(am.InvalidInput, match="--encoding"):
            list(History(path))
        assert [message.text for message in History(path, encoding=encoding)] == ["日本語"]
