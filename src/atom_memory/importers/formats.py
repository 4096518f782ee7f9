"""Tells which format a file has, from its content."""

import json
import re
from collections.abc import Iterator, Sequence

from atom_memory import InvalidInput, Message

from . import chatgpt, claude, discord, documents, knowledge_graph, line, mem0, messages, slack, table
from .fields import TEXT_NAMES, has_messages
from .files import File
from .jsonfile import JsonFile
from .reading import ImportState

_HEAD = 1 << 16
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_SUFFIXES = (*_JSON_SUFFIXES, *table.SUFFIXES, *documents.SUFFIXES)
_JSON_START = re.compile(r'\s*(?:\{\s*["}]|\[\s*\{)')
_CONVERSATIONS = re.compile(r"conversations(-\d+)?\.json")
_TELLING = ("mapping", "chat_messages", "entityType", "relationType", "memory")
_OWN_EXPORT = re.compile(r'"format"\s*:\s*"atom-memory-export"')

Found = tuple[str, Iterator[Message]]


class Unrecognised(InvalidInput):
    """An error for a file that was named, and only a reason to pass over one in a folder."""


def read_files(files: Sequence[File], together: bool, reading: ImportState) -> Iterator[Message]:
    """`together` says that they came in a folder or zip, where an app's export decides which of them count."""
    lists = [file for file in files if file.path.name in (*slack.CHANNEL_LISTS, "users.json")]
    days = [file for file in files if slack.DAY_FILE.fullmatch(file.path.name)]
    is_slack = bool(days) and any(file.path.name in slack.CHANNEL_LISTS for file in lists)
    workspace = slack.Workspace(lists if is_slack else ())
    chosen = days if is_slack else [file for file in files if _CONVERSATIONS.fullmatch(file.path.name)] or files
    reading.skip("other file", len(files) - len(chosen) - len(lists) * is_slack)
    for file in chosen:
        try:
            if together and file.path.suffix.lower() not in _SUFFIXES:
                raise Unrecognised(file.label)
            name, found = _detect(file, workspace, reading)
        except Unrecognised:
            if not together:
                raise
            reading.skip("other file")
        else:
            reading.formats[name] = None
            yield from found


def _detect(file: File, workspace: slack.Workspace, reading: ImportState) -> Found:
    with file.text() as stream:
        head = stream.read(_HEAD)
    suffix = file.path.suffix.lower()
    if "\0" in head[:200] and (suffix not in _SUFFIXES or head.count("\0") > len(head) // 4):
        raise InvalidInput(f"{file.label} is not UTF-8 text. If it is UTF-16, say so with --encoding utf-16-le.")
    if line.recognises(head):
        return "LINE", line.read(file, reading)
    if suffix not in documents.MARKDOWN and (_JSON_START.match(head) or (suffix in _JSON_SUFFIXES and head.strip())):
        return _detect_json(file, head, workspace, reading)
    header = None if suffix in documents.MARKDOWN else table.find_header(head)
    if header is not None and (suffix in table.SUFFIXES or (header.known > 1 and header.line == 0)):
        return "CSV", messages.read(file, lambda: table.records(file, header), reading)
    if suffix in documents.SUFFIXES or not suffix:
        return "documents", documents.read(file, reading)
    if suffix in table.SUFFIXES:
        raise Unrecognised(f"{file.label} has no header row with a column named {TEXT_NAMES}. Add one.")
    cause = "is in no format that can be imported" if head.strip() else "is empty"
    raise Unrecognised(f"{file.label} {cause}. Chat exports, JSONL, JSON, CSV, Markdown and .txt files can be.")


def _detect_json(file: File, head: str, workspace: slack.Workspace, reading: ImportState) -> Found:
    if _OWN_EXPORT.search(head.lstrip().partition("\n")[0][:200]):
        raise InvalidInput(f"{file.label} is an Atom Memory export. Read it with `atom-memory restore`.")
    records = JsonFile(file, by_line=_is_by_line(file, head))
    keys = records.first_keys(lambda keys: has_messages(keys) or not keys.isdisjoint(_TELLING))
    if keys & {"mapping", "current_node"}:
        return "ChatGPT", chatgpt.read(records, reading)
    if "chat_messages" in keys:
        return "Claude", claude.read(records, reading)
    if keys & {"export_url", "data_files"}:
        raise InvalidInput(
            f"{file.label} only lists the downloads of a Claude export. Download the conversations zip that it links "
            "to, and import that."
        )
    if "channel.id" in records.header and (not keys or {"author", "content", "timestamp"} <= keys):
        return "Discord", discord.read(records, reading)
    if keys & {"entityType", "relationType"}:
        return "MCP memory", knowledge_graph.read(records, reading)
    if {"memory", "id"} <= keys:
        return "mem0", mem0.read(records, reading)
    if (
        "ts" in keys
        and not keys & {"id", "author"}
        and keys & {"type", "subtype", "thread_ts", "bot_id", "user_profile"}
    ):
        return "Slack", workspace.read(records, reading)
    if not has_messages(keys):
        raise Unrecognised(f"{file.label} has no messages: no record has a field named {TEXT_NAMES}.")
    return "messages", messages.read(file, records.records, reading)


def _is_by_line(file: File, head: str) -> bool:
    """Either reading takes a good file. Reading by line can name the line of a fault."""
    first, _, rest = head.lstrip().partition("\n")
    if not first.startswith("{") or first.strip() == "{":
        return False
    if file.path.suffix.lower() in _JSON_SUFFIXES[1:]:
        return True
    try:
        json.loads(first)
    except (ValueError, RecursionError):
        return False
    return bool(rest.strip())
