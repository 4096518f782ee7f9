"""Documents, tables and JSON, as people save them."""

import os

import pytest
from saving import counts, said, texts, zipped

import atom_memory as am
from atom_memory.importers import History, files, import_history

GUIDE = "---\ntitle: x\n---\n# Guide\n## Setup\nInstall it.\n```\n# a comment\n```\n## Usage\nRun it.\n"


def test_documents_become_passages_under_their_headings(save):
    assert [text for _, text in said(save("guide.md", GUIDE))] == [
        "---\ntitle: x\n---",
        "Guide > Setup\nInstall it.\n```\n# a comment\n```",
        "Guide > Usage\nRun it.",
    ]
    long = said(save("long.md", "# Title\n" + "A sentence. " * 200))
    assert len(long) > 1
    assert all(text.startswith("Title\n") and len(text) <= 800 for _, text in long)


def test_a_checklist_is_not_taken_for_json(save):
    assert said(save("chores.txt", "[ ] buy tea")) == [(None, "[ ] buy tea")]


def test_a_folder_is_mirrored_with_its_edits_deletions_and_returns(memory, save, tmp_path):
    guide, readme = save("notes/guide.md", "# A\none\n# B\ntwo\n"), save("notes/x/README.md", "x")
    save("notes/y/README.md", "y")
    save("notes/.git/secret.md", "hidden")
    save("notes/photo.png", "binary")
    (tmp_path / "notes/link.md").symlink_to(save("outside.md", "outside"))
    import_history(memory, save("elsewhere.md", "elsewhere"))

    def again():
        return counts(import_history(memory, tmp_path / "notes"))

    assert again() == (4, 0, 0, 0)
    assert again() == (0, 0, 4, 0)
    guide.write_text("# B\nthree\n")
    readme.parent.rename(tmp_path / "away")
    assert again() == (0, 1, 1, 2)
    assert texts(memory) == ["elsewhere", "B\nthree", "y"]

    guide.write_text("# A\none\n# B\ntwo\n")
    os.utime(guide, (0, 0))
    (tmp_path / "away").rename(readme.parent)
    again()
    assert texts(memory) == ["elsewhere", "A\none", "B\ntwo", "x", "y"]


CLEAN = 'id,author,time,text\n1,森,2025-03-25 09:30,"はい, そうです"\n2,Aki,2025-03-01 10:00,"two\nlines"\n'


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace("; ", ", "),
        CLEAN.replace(",", "\t").replace("\t ", ", "),
        CLEAN.replace("id,author,time,text", "ID, Author ,Time Stamp,CONTENT"),
        "Chat export, March\n,,,\n" + CLEAN.replace("\n2", "\n,,,\n\n2") + "\n\n",
        CLEAN.replace("2025-03-25", "25.03.2025").replace("2025-03-01", "01.03.2025"),
        CLEAN.replace("2025-03-25 ", "2025/3/25,").replace("2025-03-01 ", "2025/3/1,").replace("time", "date,time"),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_messages(save, saved):
    clean = list(History(save("chat.csv", CLEAN)))
    assert [message.text for message in clean] == ["はい, そうです", "two\nlines"]
    assert list(History(save("chat.csv", saved))) == clean


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("author,text\nAki,one, two\n", "line 2: there are more cells"),
        ('author,text\nAki,fine\nAki,"unclosed\nRen,lost\n', "line 3: a quotation mark"),
        ("who,what\nAki,hi\n", "no header row"),
        ("text,text\na,b\n", "two columns"),
    ],
)
def test_a_table_that_would_be_misread_is_refused(save, content, cause):
    with pytest.raises(am.InvalidInput, match=cause):
        said(save("chat.csv", content))


def test_two_tables_numbered_from_one_stay_apart(memory, save):
    import_history(memory, History(save("a.csv", "id,text\n1,a\n"), save("b.csv", "id,text\n1,b\n")))
    assert texts(memory) == ["a", "b"]


def test_json_is_read_as_an_array_or_a_wrapped_list_whatever_its_name(save):
    records = [{"text": "hi", "author": "Aki"}]
    assert said(save("a.txt", records)) == said(save("b.dat", {"version": 1, "messages": records})) == [("Aki", "hi")]


def test_an_export_of_our_own_points_to_restore(memory, tmp_path):
    memory.write("a note")
    memory.export(tmp_path / "own.jsonl")
    with pytest.raises(am.InvalidInput, match="restore"):
        import_history(memory, tmp_path / "own.jsonl")


def test_input_past_a_limit_is_refused(save, tmp_path, monkeypatch):
    with pytest.raises(am.LimitExceeded, match="levels deep"):
        said(save("deep.json", '[{"text": ' + "[" * 1_000_000))
    monkeypatch.setattr(files, "_SMALL_ZIP", 1 << 20)
    with pytest.raises(am.LimitExceeded, match="expands to"):
        said(zipped(tmp_path / "bomb.zip", {"a.txt": " " * (2 << 20)}))
    monkeypatch.setattr(files, "RECORD_CHARACTERS", 1 << 17)
    for name, content in [("big.json", [{"text": "a" * (1 << 18)}]), ("big.md", "a" * (1 << 18))]:
        with pytest.raises(am.LimitExceeded, match="longer than"):
            said(save(name, content))
