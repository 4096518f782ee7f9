"""A client of the server: which policies its calls reach, and what its changes are recorded as resting on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from atom_memory import AccessDenied, Cite, Grant, InputToken, InvalidInput, Memory, MemoryHost

from .sizes import check_named, steps


@dataclass(frozen=True)
class Caller:
    """A call works in one policy, by default the grant's first. It also reads those that the grant can only read."""

    host: MemoryHost
    grant: Grant
    is_agent: bool

    @property
    def policies(self) -> list[str]:
        return list(dict.fromkeys([*self.grant.write, *self.grant.read]))

    def memory(self, policy: str | None) -> Memory:
        grant = self.grant
        policy = policy or next(iter(self.policies), None)
        if policy not in self.policies:
            raise AccessDenied(f"That policy is not open to you. Choose from: {', '.join(self.policies)}.")
        return self.host.connect(
            grant,
            write_policy=policy,
            read_policies=[name for name in grant.read if name == policy or name not in grant.write],
            actor="agent" if self.is_agent else "human",
        )

    def lineage(
        self, memory: Memory, based_on: Sequence[str | Cite], changing: Sequence[str] = (), linked: Sequence[str] = ()
    ) -> dict[str, Any]:
        """The `sources` and `input` of a change.

        The server cannot see an agent's prompt, so it takes the agent to have seen only what the change cites
        (`based_on`) and what it revises or corrects (`changing`). `linked` only counts towards the size limit.
        """
        seen = [*(source.ref if isinstance(source, Cite) else source for source in based_on), *changing]
        check_named(memory.get, [*seen, *linked])
        return {"sources": list(based_on), "input": self.token(memory, seen)}

    def token(self, memory: Memory, refs: Sequence[str]) -> InputToken | None:
        """The input token which says that an agent saw these atoms. A human needs none."""
        if not self.is_agent:
            return None
        return memory.observe([memory.get(step).receipt for step in steps(list(dict.fromkeys(refs)))])


def check_policy_is_named(policy: str | None) -> None:
    """A blank name is often an unset variable. Taken for the default, it would change or erase the wrong policy."""
    if policy is not None and not policy.strip():
        raise InvalidInput("The policy is blank. Name it, or leave `policy` out to change the default one.")


def check_refs_to_erase(refs: Sequence[str]) -> Sequence[str]:
    if not refs or not all(map(str.strip, refs)):
        raise InvalidInput("`refs` is empty or has a blank ref. Give the ref of each atom to erase.")
    return refs
