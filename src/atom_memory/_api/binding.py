"""A connection's rights, asked of the authority at every call."""

from dataclasses import dataclass
from typing import Any

from .._commit.stage import Producer
from .._model.errors import AccessDenied
from .._model.rights import Actor, Authority, Grant


@dataclass(frozen=True)
class Binding:
    authority: Authority
    auth: Any
    write_policy: str | None
    read_policies: tuple[str, ...] | None
    actor: Actor
    origin: int
    is_operator: bool = False  # holds the store itself, and so sees what any subject has used

    def grant(self) -> Grant:
        grant = self.authority.resolve(self.auth)
        if not isinstance(grant, Grant):
            raise AccessDenied("The authority gave no grant for this credential.")
        return grant

    def reading(self) -> tuple[str, list[str]]:
        """The subject, and the policies that it reads, with the write policy first."""
        grant = self.grant()
        names = grant.read if self.read_policies is None else self.read_policies
        if self.read_policies is not None and (denied := set(names).difference(grant.read)):
            raise AccessDenied(f"{grant.subject!r} may not read the policy {min(denied)!r}. Ask for a wider grant.")
        if not names:
            raise AccessDenied(f"{grant.subject!r} may not read any policy. Ask for a grant with `read`.")
        return grant.subject, sorted(names, key=lambda name: (name != self.write_policy, name))

    def writing(self, *, reads: bool = False, ingests: bool = False, purges: bool = False) -> tuple[Producer, str]:
        """The producer and its policy. A change that names existing atoms `reads`."""
        grant, policy = self.grant(), self.write_policy
        if policy is None:
            raise AccessDenied("This connection only reads. Connect with `write_policy` to change anything.")
        if policy not in grant.write:
            raise AccessDenied(f"{grant.subject!r} may not write to the policy {policy!r}. Ask for a wider grant.")
        if reads and policy not in grant.read:
            raise AccessDenied(f"{grant.subject!r} must be able to read {policy!r} to name its atoms.")
        if ingests and self.actor == "agent":
            raise AccessDenied("An agent cannot ingest sources. Connect with actor='input-adapter'.")
        if (ingests or self.actor == "input-adapter") and not grant.can_ingest_source:
            raise AccessDenied(f"{grant.subject!r} may not ingest sources. It needs `can_ingest_source`.")
        if purges and not grant.can_purge:
            raise AccessDenied(f"{grant.subject!r} may not purge. It needs `can_purge`.")
        return Producer(grant.subject, self.actor, self.origin), policy
