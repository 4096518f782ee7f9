"""Who may do what."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from .checks import check_choice, check_list, check_name
from .errors import AccessDenied

Actor = Literal["human", "input-adapter", "agent"]


@dataclass(frozen=True, init=False)
class Grant:
    """The rights of one subject. Policy names are matched whole and literally."""

    subject: str
    read: tuple[str, ...]
    write: tuple[str, ...]
    can_ingest_source: bool
    can_purge: bool

    def __init__(
        self,
        subject: str,
        read: Iterable[str] = (),
        write: Iterable[str] = (),
        can_ingest_source: bool = False,
        can_purge: bool = False,
    ) -> None:
        vars(self).update(
            subject=check_name(subject, "The subject"),
            read=check_policies(read, "read"),
            write=check_policies(write, "write"),
            # The string "false" is true, and would grant the right.
            can_ingest_source=check_choice(can_ingest_source, "can_ingest_source", (True, False)),
            can_purge=check_choice(can_purge, "can_purge", (True, False)),
        )


def check_policies(policies: Iterable[str], what: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(check_name(name, "A policy name") for name in check_list(policies, what)))


class Authority(Protocol):
    def resolve(self, auth: Any) -> Grant:
        """Return the rights that `auth` has now, or raise `AccessDenied`. Asked at every call."""


class LocalAuthority:
    """Issues and revokes credentials within one process. A `Grant` passed as `auth` stands for itself."""

    def __init__(self) -> None:
        self._grants: dict[str, Grant] = {}

    def issue(
        self,
        subject: str,
        *,
        read: Iterable[str] = (),
        write: Iterable[str] = (),
        can_ingest_source: bool = False,
        can_purge: bool = False,
    ) -> str:
        auth = secrets.token_urlsafe(24)
        self._grants[auth] = Grant(subject, read, write, can_ingest_source, can_purge)
        return auth

    def revoke(self, auth: str) -> None:
        self._grants.pop(auth, None)

    def resolve(self, auth: Any) -> Grant:
        if isinstance(auth, Grant):
            return auth
        grant = self._grants.get(auth) if isinstance(auth, str) else None
        if grant is None:
            raise AccessDenied("This credential is unknown or revoked. Ask the host's authority for a new one.")
        return grant
