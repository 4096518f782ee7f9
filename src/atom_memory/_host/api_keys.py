"""Stored tokens: credentials that are kept in the store, so that a revocation holds in every process."""

import json
import secrets
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import Any

from .._db import credentials
from .._db.database import Transaction
from .._values.checks import to_json
from .._values.errors import AccessDenied, NotFound
from .rights import Grant
from .state import HostState

_ID_LENGTH = 12
_PREFIX = "am_"


@dataclass(frozen=True)
class IssuedToken:
    """A stored token without its secret. `id` is enough to revoke it, but not to log in."""

    id: str
    created: datetime
    grant: Grant


def _digest(token: str) -> str:
    # A token has 256 random bits, so a fast hash cannot be reversed by guessing.
    return sha256(token.encode(errors="replace")).hexdigest()


class Tokens:
    """A host's stored tokens, as `host.tokens`. `connect` and the server accept them."""

    def __init__(self, store: HostState) -> None:
        self._store = store

    def issue(self, grant: Grant) -> str:
        """Make a token with these rights. Only its hash is stored, so it cannot be shown again."""
        token = f"{_PREFIX}{secrets.token_urlsafe(32)}"
        with self._store.db.write() as transaction:
            credentials.add(transaction, _digest(token), self._store.calendar.now()[0], to_json(vars(grant)))
        return token

    def find(self, auth: Any) -> Grant | None:
        """The rights of a stored token, or None for anything else. Other kinds of credential cost no query."""
        if not isinstance(auth, str) or not auth.startswith(_PREFIX):
            return None
        rights = credentials.find(self._store.db, _digest(auth))
        return None if rights is None else Grant(**json.loads(rights))

    def resolve(self, auth: Any) -> Grant:
        """The rights of a stored token, or `AccessDenied`. `host.resolve` also asks the host's authority."""
        if (grant := self.find(auth)) is None:
            raise AccessDenied("The token is missing, unknown or revoked. Get one with `atom-memory token issue`.")
        return grant

    def revoke(self, token_or_id: str) -> None:
        """End a token from its next call on. Give the token, or the `id` that `list` shows."""
        with self._store.db.write() as transaction:
            digests = [digest for digest, _, _ in credentials.every(transaction)]
            found = [
                digest for digest in digests if token_or_id == digest[:_ID_LENGTH] or _digest(token_or_id) == digest
            ]
            if not found:
                raise NotFound("No token has this id. `atom-memory token list` shows them.")
            credentials.remove(transaction, found[0])

    def list(self) -> list[IssuedToken]:
        """Every token that is not revoked, oldest first."""
        return [
            IssuedToken(digest[:_ID_LENGTH], self._store.calendar.decode(created, 0), Grant(**json.loads(rights)))
            for digest, created, rights in credentials.every(self._store.db)
        ]


def drop_policy_from_tokens(transaction: Transaction, policy: str) -> None:
    """Takes an erased policy's name out of every token.

    A token is revoked if that leaves it with no policy, or if its subject has the same name, which must go too.
    """
    for digest, rights in credentials.containing(transaction, to_json(policy)):
        grant = Grant(**json.loads(rights))
        if policy in (*grant.read, *grant.write):
            read, write = ([name for name in names if name != policy] for names in (grant.read, grant.write))
            if (read or write) and grant.subject != policy:
                credentials.change(transaction, digest, to_json(vars(grant) | {"read": read, "write": write}))
            else:
                credentials.remove(transaction, digest)
