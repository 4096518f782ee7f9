"""The host: one open store, and the connections to it."""

import os
from collections.abc import Callable, Iterable
from contextlib import closing
from datetime import datetime, tzinfo
from typing import Any, Literal, Self, TypedDict, Unpack

from .._context.token_count import estimate_tokens
from .._db.copying import copy_store
from .._db.log import all_policies
from .._db.opening import Target, open_database
from .._db.sqlite_connection import MEMORY
from .._embedding import LocalEmbedder
from .._followers import SCHEMA
from .._index import upkeep
from .._index.embedder import CheckedEmbedder
from .._index.loader import Indexes
from .._values.atoms import ORIGINS, Origin, OriginCode
from .._values.checks import Calendar, check_choice, check_name, check_zone, local_now
from .._values.errors import InvalidInput
from .._values.results import CheckReport, Regeneration
from .._values.settings import Embedder, Limits, Ranking, Reranker
from .._write.commit import Actor
from . import archiving
from .api_keys import Tokens
from .memory import Memory
from .rights import Authority, Binding, Grant, LocalAuthority, check_policies
from .state import HostState


class HostOptions(TypedDict, total=False):
    authority: Authority | None
    embedder: Embedder | Literal["default"] | None
    reranker: Reranker | None
    tokenizer: Callable[[str], int] | None
    generator: Callable[[Regeneration], str] | None
    timezone: str | tzinfo | None
    clock: Callable[[], datetime] | None
    ranking: Ranking | None
    limits: Limits | None
    snapshots: bool


class MemoryHost:
    """Opens a store for several users or agents. Connecting is cheap, and can be done for each request."""

    def __init__(
        self,
        target: Target = MEMORY,
        *,
        authority: Authority | None = None,
        embedder: Embedder | Literal["default"] | None = "default",
        reranker: Reranker | None = None,
        tokenizer: Callable[[str], int] | None = None,
        generator: Callable[[Regeneration], str] | None = None,
        timezone: str | tzinfo | None = None,
        clock: Callable[[], datetime] | None = None,
        ranking: Ranking | None = None,
        limits: Limits | None = None,
        snapshots: bool = True,
    ) -> None:
        for name, function in (("tokenizer", tokenizer), ("generator", generator), ("clock", clock)):
            if function is not None and not callable(function):
                raise InvalidInput(f"{name} must be a function, not {type(function).__name__}.")
        if not isinstance(ranking, Ranking | None) or not isinstance(limits, Limits | None):
            raise InvalidInput("ranking must be a Ranking, and limits a Limits.")
        if authority is not None and not hasattr(authority, "resolve"):
            raise InvalidInput("An authority needs a method `resolve`, from a credential to its Grant.")
        if reranker is not None and not hasattr(reranker, "score"):
            raise InvalidInput("A reranker needs a method `score`. Pass LocalReranker(), or None.")
        self.authority = LocalAuthority() if authority is None else authority
        ranking, limits = ranking or Ranking(), limits or Limits()
        calendar = Calendar(check_zone(timezone), clock or local_now)
        chosen = _default_embedder() if embedder == "default" else embedder
        space = None if chosen is None else CheckedEmbedder(chosen)
        db = open_database(target, limits.connections, SCHEMA)
        if db.was_migrated:
            upkeep.save_all_segments(db)
        self._store = HostState(
            db,
            Indexes(db, ranking, space, limits.index_bytes),
            space,
            reranker,
            tokenizer or estimate_tokens,
            generator,
            calendar,
            ranking,
            limits,
            None if snapshots else limits.manifest,
        )
        self.tokens = Tokens(self._store)

    @property
    def location(self) -> str:
        """The store's path, or its URL without a password."""
        return self._store.db.location

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.db.close()
        self._store.indexes.clear()

    def connect(
        self,
        auth: Any,
        *,
        write_policy: str | None = None,
        read_policies: Iterable[str] | None = None,
        actor: Actor = "human",
        origin: Origin | None = None,
    ) -> Memory:
        """Reads all that the grant allows unless `read_policies` narrows it. `origin` labels an agent's atoms."""
        check_choice(actor, "actor", ("human", "input-adapter", "agent"))
        origins = ORIGINS[OriginCode.SOURCE + 1 :] if actor == "agent" else ORIGINS[: OriginCode.SOURCE + 1]
        origin = check_choice(origin or ("derived" if actor == "agent" else "source"), f"The {actor}'s origin", origins)
        binding = Binding(
            self.authority,
            auth,
            None if write_policy is None else check_name(write_policy, "write_policy"),
            None if read_policies is None else check_policies(read_policies, "read_policies"),
            actor,
            ORIGINS.index(origin),
        )
        binding.grant()
        return Memory(self._store, binding)

    def operate(self, policy: str) -> Memory:
        """One human with full rights to one policy. For the operator: no grant is asked for."""
        return Memory(self._store, _full_rights(policy))

    def backup(self, path: Target) -> None:
        """Copy the whole store to a new SQLite file, as it stood when the call began, while others go on using it."""
        archiving.backup(self._store, path)

    def copy_to(self, target: Target, *, policies: Iterable[str] | None = None) -> list[str]:
        """Copy the whole store, or these policies, into another where they are unused: all or nothing.

        Refs, indexes and the Writer's progress carry over, and with the whole store its tokens. Returns the policies.
        """
        names = None if policies is None else check_policies(policies, "policies")
        with closing(open_database(target, 1, SCHEMA)) as other:
            return copy_store(self._store.db, other, names)

    def check(self, *, rebuild: bool = False) -> CheckReport:
        """Verify storage and indexes. `rebuild` first makes the word index anew and leaves all vectors pending."""
        return archiving.check(self._store, rebuild)

    def policies(self) -> list[str]:
        """The names of all policies in the store. For the operator: no grant is asked for."""
        return list(self.versions())

    def versions(self) -> dict[str, tuple[int, ...]]:
        """For each policy, a value that differs after any commit or purge in it. All cost one query."""
        return {policy.name: policy.version for policy in all_policies(self._store.db)}


def open(target: Target = MEMORY, *, policy: str = "default", **host_options: Unpack[HostOptions]) -> Memory:
    """Give one human full rights to one policy. `target` is a path, `":memory:"` or a `postgresql://` URL."""
    binding = _full_rights(policy)
    host = MemoryHost(target, **host_options)
    return Memory(host._store, binding, host.close)


def _full_rights(policy: str) -> Binding:
    grant = Grant("user", [policy], [policy], can_ingest_source=True, can_purge=True)
    return Binding(LocalAuthority(), grant, policy, None, "human", OriginCode.SOURCE, is_operator=True)


def _default_embedder() -> Embedder | None:
    choice = os.environ.get("ATOM_MEMORY_EMBEDDER", "").strip().lower() or "default"
    return None if check_choice(choice, "ATOM_MEMORY_EMBEDDER", ("default", "none")) == "none" else LocalEmbedder()
