"""The exports of chat and memory apps."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path

import pytest
from saving import as_bytes, counts, said, texts, zipped

import atom_memory as am
from atom_memory._host import writing
from atom_memory.importers import History, check_history, import_history

SAMPLES = Path(os.environ.get("ATOM_MEMORY_TEST_SAMPLES", "samples"))


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="ATOM_MEMORY_TEST_SAMPLES names no folder of public exports")
@pytest.mark.parametrize(
    ("name", "format", "count"),
    [
        ("chatgpt_2025_linear.json", "ChatGPT", 10),
        ("chatgpt_2024_branches.reduced.json", "ChatGPT", 6),
        ("claude_export_thinking.json", "Claude", 2),
        ("slack_day_thread_broadcast.json", "Slack", 3),
        ("line_ja_mobile.txt", "LINE", 9),
    ],
)
def test_a_public_sample_gives_its_count_once(memory, name, format, count):
    report = import_history(memory, SAMPLES / name)
    assert (report.formats, report.added) == ([format], count)
    assert counts(import_history(memory, SAMPLES / name)) == (0, 0, count, 0)


def node(parent, role, *parts, content_type="text", **fields):
    content = {"content_type": content_type, "parts": list(parts)}
    return {"parent": parent, "message": {"author": {"role": role}, "content": content, **fields}}


def chatgpt(id="c1", **fields):
    mapping = {
        "root": {"parent": None, "message": None},
        "system": node("root", "system", "Be kind."),
        "hidden": node("system", "user", "profile", metadata={"is_visually_hidden_from_conversation": True}),
        "abandoned": node("hidden", "user", "First try"),
        "question": node(
            "hidden", "user", {"asset_pointer": "x"}, "What is this?", {"text": "spoken"}, create_time=1.7e9
        ),
        "thought": node("question", "assistant", "hmm", content_type="thoughts"),
        "call": node("thought", "assistant", "search(x)", recipient="web"),
        "result": node("call", "tool", "ten links"),
        "answer": node("result", "assistant", "A heron\ue200cite\ue202turn0search1\ue201.", create_time=1.6e9),
        "thanks": node("answer", "user", "Thanks \ud83d", create_time=None, metadata=None),
    }
    return {"id": id, "title": "Birds", "current_node": "thanks", "mapping": mapping, **fields}


def test_chatgpt_gives_the_shown_turns_of_the_active_branch_in_tree_order(save):
    history = History(save("conversations.json", [chatgpt()]))
    question, answer, thanks = history
    assert [(m.author, m.text) for m in (question, answer)] == [
        ("user", "What is this?\nspoken"),
        ("assistant", "A heron."),
    ]
    assert thanks.text.startswith("Thanks ")
    assert thanks.time == answer.time < question.time
    assert (question.thread, question.thread_name) == ("chatgpt:c1", "Birds")
    assert question.metadata == {"url": "https://chatgpt.com/c/c1"}
    assert history.reading.skipped == {"on another branch": 1, "system, tool or reasoning": 5}


def test_one_bad_chatgpt_conversation_does_not_lose_the_file(memory, save):
    loop = chatgpt("loop", mapping={"thanks": node("thanks", "user", "again")})
    odd = [{"id": "bare"}, chatgpt("private", is_do_not_remember=True), chatgpt("bad", mapping=[1]), loop, None]
    report = import_history(memory, save("conversations.json", [*odd, chatgpt(current_node=None)]))
    assert report.added == 3
    assert (report.reasons["unreadable record"], report.reasons["marked do not remember"]) == (3, 9)
    assert "record 3: mapping" in report.problems[0]


def test_a_chatgpt_zip_is_read_in_place_with_its_numbered_files_and_no_others(memory, tmp_path):
    members = {"conversations-000.json": [chatgpt("a")], "conversations-001.json": [chatgpt("b")]}
    archive = zipped(tmp_path / "export.zip", members | {"message_feedback.json": [{"content": "good"}], "x.md": "# x"})
    report = import_history(memory, archive)
    assert (report.added, report.reasons["other file"]) == (6, 2)


def test_half_an_emoji_does_not_lose_the_file_wherever_it_falls(save):
    text = "😀日本\\ud83d" * 4000
    turns = [claude_turn(str(n), "human", "x" * n + text + "\ude00\ud83d語") for n in range(6)]
    found = said(save("conversations.json", [{"uuid": "c", "chat_messages": turns}]))
    assert found == [("user", "x" * n + text + "\ufffd\ufffd語") for n in range(6)]


def claude_turn(uuid, sender, text="", **fields):
    return {"uuid": uuid, "sender": sender, "text": text, "created_at": "2025-01-01T00:00:00Z", **fields}


def test_claude_gives_text_blocks_of_the_last_branch(save):
    blocks = [{"type": "thinking", "thinking": "let me see"}, {"type": "text", "text": "Blue."}]
    turns = [
        claude_turn("1", "human", "Colour?", parent_message_uuid="00000000-0000-4000-8000-000000000000"),
        claude_turn("2", "assistant", "Red.", parent_message_uuid="1"),
        claude_turn("3", "assistant", "let me see Blue.", content=blocks, parent_message_uuid="1"),
    ]
    conversation = {"uuid": "c", "name": "Paint", "chat_messages": turns}
    expected = [("user", "Colour?"), ("assistant", "Blue.")]
    assert said(save("conversations.json", [{"uuid": "empty", "chat_messages": []}, conversation])) == expected
    assert said(save("one.json", conversation)) == expected


def test_a_claude_manifest_says_which_zip_to_download(save):
    manifest = {"data_files": [{"category": "conversations", "export_url": "https://example.com/1"}]}
    with pytest.raises(am.InvalidInput, match="conversations zip"):
        said(save("manifest.json", manifest))


PARENT = {"type": "message", "ts": "1700000000.000100", "user": "U1", "text": "Hi <@U2>, a &lt; b &amp;amp; <#C1>"}
SLACK = {
    "users.json": [{"id": "U1", "name": "mei", "profile": {"display_name": "Mei"}}, {"id": "U2", "name": "ren"}],
    "channels.json": [{"id": "C1", "name": "雑談"}],
    "groups.json": [{"id": "G1", "name": "secret"}],
    "雑談/2023-11-14.json": [
        PARENT,
        {"type": "message", "ts": "1700000001.000100", "user": "U2", "subtype": "channel_join", "text": "joined"},
        {"type": "message", "ts": "1700000002.000100", "subtype": "tombstone", "text": "This message was deleted."},
        {
            "type": "message",
            "ts": "1700000003.000100",
            "subtype": "bot_message",
            "username": "ci",
            "text": "<https://a.example|log>",
        },
    ],
    "雑談/2023-11-20.json": [
        {
            "ts": "1700500000.000100",
            "user": "U2",
            "subtype": "thread_broadcast",
            "text": "Yes",
            "thread_ts": PARENT["ts"],
            "root": PARENT,
            "edited": {"ts": "1700500050.000000"},
        }
    ],
    "secret/2023-11-14.json": [{"type": "message", "ts": "1700000000.000100", "user": "U1", "text": "Salaries"}],
}


@pytest.fixture
def slack_zip(tmp_path):
    """With UTF-8 names that lack the flag for it, as Slack writes them."""
    path = zipped(
        tmp_path / "slack.zip", {name.replace("雑談/", "ZZZZZZ/"): content for name, content in SLACK.items()}
    )
    path.write_bytes(path.read_bytes().replace(b"ZZZZZZ/", "雑談/".encode()))
    return path


def test_slack_resolves_names_and_links_replies_across_day_files(memory, slack_zip):
    report = import_history(memory, History(slack_zip, skip_threads="secret"))
    parent, bot, reply = memory.list().items
    assert (parent.author, parent.author_id, parent.text) == ("Mei", "U1", "Hi @ren, a < b &amp; #雑談")
    assert (parent.message_id, parent.thread, parent.thread_name) == ("1700000000.000100", "slack:C1", "雑談")
    assert parent.metadata["url"].endswith("/archives/C1/p1700000000000100")
    assert (bot.author, bot.text) == ("ci", "log (https://a.example)")
    assert [link.ref for link in reply.links] == [parent.ref]
    assert report.reasons == {"system message": 2, "thread not chosen": 1}


def test_a_slack_folder_gives_what_its_zip_does(save, slack_zip, tmp_path):
    for name, content in SLACK.items():
        save(f"export/{name}", content)
    assert list(History(tmp_path / "export")) == list(History(slack_zip))


def test_threads_are_chosen_by_name_or_id_and_a_mistyped_one_stores_nothing(memory, slack_zip):
    assert (
        said(slack_zip, only_threads=["secret"]) == said(slack_zip, only_threads=["slack:G1"]) == [("Mei", "Salaries")]
    )
    with pytest.raises(am.InvalidInput, match="no thread 'secrt'"):
        import_history(memory, History(slack_zip, skip_threads=["secrt"]))
    assert texts(memory) == []


def post(id, content, **fields):
    author = {"id": "9", "name": "mei_01", "nickname": "Mei"}
    return {
        "id": id,
        "type": "Default",
        "timestamp": "2024-05-01T10:00:00+09:00",
        "content": content,
        "author": author,
        **fields,
    }


def discord(*posts):
    return {"guild": {"id": "1"}, "channel": {"id": "2", "name": "ops"}, "messages": posts, "messageCount": 99}


def test_discord_keeps_what_people_wrote(save):
    reply = post("12", "Agreed", type="Reply", reference={"messageId": "10"})
    first, second = History(
        save("ops.json", discord(post("10", "Ship it"), post("11", "Pinned.", type="ChannelPinnedMessage"), reply))
    )
    assert (first.author, first.author_id, first.thread_name, second.reply_to) == ("Mei", "9", "ops", "10")
    assert first.metadata == {"url": "https://discord.com/channels/1/2/10"}


def test_a_later_export_adds_the_new_revises_the_edited_and_leaves_the_purged_out(memory, save):
    early = save("early.json", discord(post("1", "Kept"), post("2", "Tpyo"), post("3", "Secret")))
    import_history(memory, early)
    memory.purge(am.Where(text="Secret"))
    edited = post("2", "Typo", timestampEdited="2024-05-02T10:00:00+09:00")
    later = save("later.json", discord(post("1", "Kept"), edited, post("3", "Secret"), post("4", "New")))

    dry_run = import_history(memory, later, dry_run=True)
    assert texts(memory) == ["Kept", "Tpyo"]
    assert import_history(memory, later) == dry_run
    assert (counts(dry_run), dry_run.reasons) == ((1, 1, 1, 0), {"purged": 1})
    import_history(memory, early)
    assert texts(memory) == ["Kept", "Typo", "New"]


def test_an_interrupted_import_finishes_when_run_again(memory, save, monkeypatch):
    monkeypatch.setattr(writing, "_MESSAGES_AT_ONCE", 100)
    path = save("long.json", discord(*(post(str(n), f"message {n}") for n in range(700))))

    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        check_history(memory, History(path)).store(memory, progress=interrupt)
    assert counts(import_history(memory, path)) == (200, 0, 500, 0)


def test_messages_are_found_by_words_while_their_vectors_are_computed(target, save):
    class Searching:
        id, dimensions = "searching", 2

        def embed(self, texts, purpose):
            pages.append(memory.search("heron"))
            return [[1, 0]] * len(texts)

    pages = []
    with am.open(target, embedder=Searching()) as memory:
        import_history(memory, save("conversations.json", [chatgpt()]), embed=False)
        memory.update_index()
    assert (pages[0].items[0].text, pages[0].diagnostics.index) == ("A heron.", "pending")


LINE = """[LINE] 森とのトーク履歴
保存日時：2025/11/03 01:11

2022.10.13 木曜日
24:05\t森\t夜中です
午後1:40\t森\t"一行目
12:00\t偽\t""引用"" の中
2018/07/10(火)
最後"
午後1:41\t森\tはい
午後1:41\t森\t[写真]
午後1:41\t森\tはい
午後1:42\t\t森が参加しました。
午後1:43\t佐藤がメッセージの送信を取り消しました
24:10\t佐藤\t"unclosed

Sat, 11/01/2025
9:30AM\tAki\tone\u2028line
12:05AM\tAki\t[スタンプ]
"""


def test_line_reads_its_dates_times_quotes_and_repeats(save):
    with pytest.raises(am.InvalidInput, match=r"line 17.*--date-order"):
        said(save("talk.txt", LINE))
    history = History(save("talk.txt", "\ufeff" + LINE.replace("\n", "\r\n")), date_order="mdy", timezone="Asia/Tokyo")
    messages = list(history)
    assert [(f"{m.time:%F %R%z}", m.author, m.text) for m in messages] == [
        ("2022-10-13 00:05+0900", "森", "夜中です"),
        ("2022-10-13 13:40+0900", "森", '一行目\n12:00\t偽\t"引用" の中\n2018/07/10(火)\n最後'),
        ("2022-10-13 13:41+0900", "森", "はい"),
        ("2022-10-13 13:41+0900", "森", "はい"),
        ("2022-10-14 00:10+0900", "佐藤", '"unclosed'),
        ("2025-11-01 09:30+0900", "Aki", "one\u2028line"),
    ]
    assert len({message.id for message in messages}) == 6
    assert history.reading.skipped == {"sticker, photo or call": 2, "system message": 2}


@pytest.mark.parametrize(("day", "month"), [("Sun, 11/02/2025", 11), ("Tue, 11/02/2025", 2)])
def test_the_weekday_settles_the_order_of_a_line_date(save, day, month):
    [message] = History(save("talk.txt", f"[LINE] Chat history with Aki\n\n{day}\n09:30\tAki\thi\n"))
    assert (message.time.month, message.thread_name) == (month, "Aki")


def test_a_later_line_export_under_another_name_adds_only_what_is_new(memory, save):
    start = "[LINE] 森とのトーク履歴\n\n2024/05/01(水)\n10:00\t森\tはい\n"
    import_history(memory, save("may.txt", start))
    assert counts(import_history(memory, save("june.txt", start + "10:00\t森\tはい\n"))) == (1, 0, 1, 0)


def test_a_knowledge_graph_becomes_linked_atoms_and_may_have_dangling_ends(memory, save):
    lines = [
        {"type": "relation", "from": "Mei", "to": "Acme", "relationType": "works at"},
        {"type": "entity", "name": "Mei", "entityType": "person", "observations": ["Likes tea", "Cycles"]},
    ]
    import_history(memory, save("memory.json", "\n".join(map(json.dumps, lines))))
    entity = memory.list().items[0]
    assert entity.text == "Mei (person)"
    assert [(n.atom.text, n.via[0].role) for n in memory.inspect(entity.ref).neighbors] == [
        ("Mei: Likes tea", "about"),
        ("Mei: Cycles", "about"),
        ("Mei works at Acme", "from"),
    ]
    lines[1]["observations"].pop(0)
    import_history(memory, save("memory.json", "\n".join(map(json.dumps, lines))))
    assert texts(memory) == ["Mei (person)", "Mei: Cycles", "Mei works at Acme"]


@pytest.mark.parametrize("wrap", [lambda r: r, lambda r: {"results": r}, lambda r: {"count": 2, "records": r}])
def test_mem0_users_are_merged_only_when_asked(memory, save, wrap):
    created = "2024-05-01T10:00:00-07:00"
    path = save(
        "mem0.json", wrap([{"id": u, "memory": f"{u} likes tea", "user_id": u, "created_at": created} for u in "ab"])
    )
    with pytest.raises(am.InvalidInput, match=r"several users.*--only-thread"):
        import_history(memory, path)
    assert texts(memory) == []
    [message] = History(path, only_threads="b")
    assert (message.text, message.author_id, message.time) == ("b likes tea", "b", datetime(2024, 5, 1, 17, tzinfo=UTC))
    assert len(said(path, only_threads=["a", "b"])) == 2


def test_cut_off_json_and_a_cut_off_zip_store_nothing(memory, save, tmp_path):
    whole = as_bytes([chatgpt(str(n)) for n in range(20)])
    with pytest.raises(am.InvalidInput, match="not valid JSON in or after record 20"):
        import_history(memory, save("conversations.json", whole[:-50].decode()))
    archive = zipped(tmp_path / "export.zip", {"conversations.json": whole.decode()})
    archive.write_bytes(archive.read_bytes()[:-50])
    with pytest.raises(am.InvalidInput, match="unfinished zip"):
        import_history(memory, archive)
    assert texts(memory) == []
