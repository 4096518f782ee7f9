"""Slack: lists of users and channels, and a folder of day files for each channel."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from pydantic import ValidationError

from atom_memory import InvalidInput, Message

from ..files import File
from ..jsonfile import JsonFile
from ..recognising import Candidate, Export, Format
from ..state import ImportState, Record, Text, cause_of
from ..times import from_epoch

_CHANNEL_LISTS = ("channels.json", "groups.json", "mpims.json", "dms.json")
_DAY_FILE = re.compile(r"\d{4}-\d\d-\d\d\.json")
_WRITTEN = (None, "bot_message", "thread_broadcast", "reply_broadcast", "me_message", "file_share")
_MARKUP = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")


class Profile(Record):
    name: Text = ""
    display_name: Text = ""
    real_name: Text = ""

    @property
    def shown(self) -> str:
        return self.display_name or self.real_name or self.name


class Listed(Profile):
    """A user or a channel."""

    id: Text
    profile: Profile = Profile()


class Edit(Record):
    ts: Text = ""


class Post(Record):
    ts: Text
    text: Text = ""
    subtype: str | None = None
    user: Text = ""
    bot_id: Text = ""
    username: Text = ""
    user_profile: Profile | None = None
    bot_profile: Profile | None = None
    thread_ts: Text = ""
    edited: Edit | None = None
    channel_name: Text = ""


class Workspace:
    """The names of an export's users and channels. A day file that comes alone is read without them."""

    def __init__(self, lists: Sequence[File] = ()) -> None:
        self._names: dict[str, str] = {}
        self._channel_ids: dict[str, str] = {}
        for file in lists:
            for place, record in JsonFile(file, by_line=False).records():
                try:
                    listed = Listed.model_validate(record)
                except ValidationError as error:
                    raise InvalidInput(f"{place}: {cause_of(error)}") from None
                self._names[listed.id] = listed.profile.shown or listed.shown or listed.id
                if file.path.name in _CHANNEL_LISTS:
                    self._channel_ids[listed.name or listed.id] = listed.id

    def read(self, candidate: Candidate, state: ImportState) -> Iterator[Message]:
        folder = candidate.file.path.parent
        return state.each(candidate.json.records(), Post, lambda post: self._message(post, folder, state))

    def _message(self, post: Post, folder: PurePosixPath, state: ImportState) -> Iterator[Message]:
        if post.subtype not in _WRITTEN:
            state.skip("system message")
            return
        channel_id = self._channel_ids.get(folder.name)
        name = folder.name if channel_id else post.channel_name or folder.name
        profile = post.user_profile or post.bot_profile or Profile()
        link = f"https://slack.com/archives/{channel_id}/p{post.ts.replace('.', '')}"
        yield Message(
            self._plain(post.text),
            id=post.ts,
            author=self._names.get(post.user) or profile.shown or post.username or post.user or post.bot_id,
            author_id=post.user or post.bot_id,
            time=from_epoch(post.ts, state.zone),
            edited_at=from_epoch(post.edited.ts, state.zone) if post.edited and post.edited.ts else None,
            thread=f"slack:{channel_id or name}",
            thread_name=name,
            reply_to=post.thread_ts if post.thread_ts != post.ts else None,
            metadata={"url": link} if channel_id else None,
        )

    def _plain(self, text: str) -> str:
        """Slack escapes these three characters and no others."""
        return _MARKUP.sub(self._resolve, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")

    def _resolve(self, markup: re.Match[str]) -> str:
        target, label = markup.groups()
        if target.startswith(("@", "#")):
            return f"{target[0]}{self._names.get(target[1:]) or label or target[1:]}"
        if target.startswith("!"):
            return str(label or f"@{target[1:]}")
        return str(f"{label} ({target})" if label and not target.endswith(label) else label or target)


def _recognises(candidate: Candidate) -> bool:
    keys = candidate.keys
    has_slack_field = not keys.isdisjoint(("type", "subtype", "thread_ts", "bot_id", "user_profile"))
    return "ts" in keys and has_slack_field and keys.isdisjoint(("id", "author"))


def _find_export(files: Sequence[File]) -> Export | None:
    lists = [file for file in files if file.path.name in (*_CHANNEL_LISTS, "users.json")]
    days = [file for file in files if _DAY_FILE.fullmatch(file.path.name)]
    if not days or not any(file.path.name in _CHANNEL_LISTS for file in lists):
        return None
    return Export(days, lists, Workspace(lists).read)


FORMAT = Format("Slack", _recognises, Workspace().read, find_export=_find_export)
