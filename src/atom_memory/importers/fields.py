"""The names under which a table or a JSON record gives a message's fields."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

# Where a record has several, the earlier name wins.
SYNONYMS = {
    "text": "text content message body message_text msg 本文 内容 メッセージ 発言",
    "id": "id message_id msg_id uuid",
    "author": "author author_name speaker sender sender_name username user from name role 名前 発言者 送信者 投稿者",
    "author_id": "author_id user_id sender_id",
    "time": "time timestamp created_at create_time sent_at datetime created ts 日時 時刻 投稿日時 送信日時",
    "date": "date 日付",
    "edited_at": "edited_at updated_at edited_timestamp",
    "thread": "thread thread_id conversation_id conversation session_id session chat_id channel_id channel スレッド",
    "thread_name": "thread_name channel_name title",
    "reply_to": "reply_to reply_to_id in_reply_to parent_id 返信先",
    "role": "role",
    "url": "url permalink",
    "metadata": "metadata meta",
    "messages": "messages",
}
TEXT_NAMES = "text, content, message or body"


@lru_cache(256)
def columns_of(names: tuple[str, ...]) -> dict[str, list[str]]:
    """For each field, the names that give it, best first."""
    folded = [(re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold()), name) for name in names]
    found = {
        field: [name for synonym in synonyms.replace("_", "").split() for bare, name in folded if bare == synonym]
        for field, synonyms in SYNONYMS.items()
    }
    return {field: columns for field, columns in found.items() if columns}


@lru_cache(256)
def _ignored(names: tuple[str, ...]) -> list[str]:
    used = {name for columns in columns_of(names).values() for name in columns}
    return [name for name in names if name.strip() and name not in used][:20]


def has_messages(names: Iterable[str]) -> bool:
    return not {"text", "messages"}.isdisjoint(columns_of(tuple(names)))


def fields_of(record: Mapping[str, Any]) -> dict[str, Any]:
    """The record under our field names, with None for a field that is present but empty. `ignored` has the rest."""
    fields: dict[str, Any] = {"ignored": _ignored(tuple(record))}
    for field, names in columns_of(tuple(record)).items():
        fields[field] = next((record[name] for name in names if record[name] not in (None, "")), None)
    return fields
