"""Followers of the log: parts that keep tables of their own, and are told when atoms change or are purged."""

from .._db.schema import Schema
from .follower import Follower
from .use import RecordedUse
from .writer_queue import WriterQueue

FOLLOWERS: tuple[Follower, ...] = (RecordedUse(), WriterQueue())
SCHEMA = Schema(*(follower.schema for follower in FOLLOWERS))
