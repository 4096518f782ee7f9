"""The host: one open store, and the connections to it."""

import os
from collections.abc import Callable, Iterable
from contextlib import closing
from datetime import datetime, tzinfo
from typing import Any, Literal, Self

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
from .._values.errors import AccessDenied, InvalidInput
from .._values.results import CheckReport, Regeneration
from .._values.settings import Embedder, Limits, Ranking, Reranker
from .._write.commit import Actor
from . import archiving
from .api_keys import Tokens
from .memory import Memory
from .rights import Authority, Binding, Grant, LocalAuthority, check_policies
from .state import HostState


class MemoryHost:
    """Opens a store for several users or agents. Connecting is cheap, and can be done for each request.

    It takes the keywords of `open`. `authority` is your own login: an object whose `resolve` turns a credential into a
    `Grant`. The tokens in `host.tokens` work beside it.
    """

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
        if db.is_newly_prepared:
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
        """Close the store, for all of this host's connections."""
        self._store.db.close()
        self._store.indexes.clear()

    def resolve(self, auth: Any) -> Grant:
        """The rights that a credential has now, or `AccessDenied`. Connections and the server ask this at every call.

        A `Grant` stands for itself, since only code in this process can make one. A stored token has the rights that
        it was issued with. Anything else goes to the host's authority, which may take its time.
        """
        if isinstance(auth, Grant):
            return auth
        grant = self.tokens.find(auth) or self.authority.resolve(auth)
        if not isinstance(grant, Grant):
            raise AccessDenied("The authority gave no grant for this credential.")
        return grant

    def connect(
        self,
        auth: Any,
        *,
        write_policy: str | None = None,
        read_policies: Iterable[str] | None = None,
        actor: Actor = "human",
        origin: Origin | None = None,
    ) -> Memory:
        """A connection with the rights of `auth`: a `Grant`, a stored token, or a credential of the host's authority.

        write_policy: The policy that it changes. Without one, it only reads.
        read_policies: Read only these, instead of all that the grant allows.
        actor: Who writes. An "agent" must pass `input` with each change, and an "input-adapter" brings in sources.
        origin: The label of an agent's atoms, "derived" by default.
        """
        check_choice(actor, "actor", ("human", "input-adapter", "agent"))
        origins = ORIGINS[OriginCode.SOURCE + 1 :] if actor == "agent" else ORIGINS[: OriginCode.SOURCE + 1]
        origin = check_choice(origin or ("derived" if actor == "agent" else "source"), f"The {actor}'s origin", origins)
        binding = Binding(
            self,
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
        """Copy the whole store, or these policies, into another store that does not use their names. All or nothing.

        Refs, indexes and the Writer's progress carry over. Tokens do when the whole store is copied. Returns the names.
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
        """For each policy, a value that changes with every commit or purge in it. One query fetches them all."""
        return {policy.name: policy.version for policy in all_policies(self._store.db)}


def open(
    target: Target = MEMORY,
    *,
    policy: str = "default",
    embedder: Embedder | Literal["default"] | None = "default",
    reranker: Reranker | None = None,
    tokenizer: Callable[[str], int] | None = None,
    generator: Callable[[Regeneration], str] | None = None,
    timezone: str | tzinfo | None = None,
    clock: Callable[[], datetime] | None = None,
    ranking: Ranking | None = None,
    limits: Limits | None = None,
    snapshots: bool = True,
    authority: Authority | None = None,
) -> Memory:
    """Open a store for one user, who has full rights. Use it in a `with` block, or call `close`.

    target: A path, which is created if it is missing, or a `postgresql://` URL. By default nothing is kept on disk.
    policy: The name of the part of the store to use. Each policy has its own atoms.
    embedder: Turns text into vectors, for search by meaning. The default is a local model. None searches by words.
    reranker: Reorders the best matches, more slowly and more exactly. `LocalReranker()` is one.
    tokenizer: A function that counts the tokens of a text, for `read`. The default is an estimate that errs high.
    generator: A function that writes a temporary text when `read` meets a generated atom that is out of date.
    timezone: A name such as "Asia/Tokyo", for times that have no zone and for the dates that `read` shows.
    clock: A function that returns the present time, in place of the system's.
    ranking: The weights of the signals that order matches.
    limits: The largest input that is accepted, and how much the process keeps in memory.
    snapshots: False makes `supersede` list the old atom's parts at once, instead of noting a position in the log.
    authority: Never asked, since this connection needs no login. For several users, use `MemoryHost`.
    """
    binding = _full_rights(policy)
    host = MemoryHost(
        target,
        authority=authority,
        embedder=embedder,
        reranker=reranker,
        tokenizer=tokenizer,
        generator=generator,
        timezone=timezone,
        clock=clock,
        ranking=ranking,
        limits=limits,
        snapshots=snapshots,
    )
    return Memory(host._store, binding, host.close)


def _full_rights(policy: str) -> Binding:
    grant = Grant("user", [policy], [policy], can_ingest_source=True, can_purge=True)
    return Binding(LocalAuthority(), grant, policy, None, "human", OriginCode.SOURCE, is_operator=True)


def _default_embedder() -> Embedder | None:
    choice = os.environ.get("ATOM_MEMORY_EMBEDDER", "").strip().lower() or "default"
    return None if check_choice(choice, "ATOM_MEMORY_EMBEDDER", ("default", "none")) == "none" else LocalEmbedder()
