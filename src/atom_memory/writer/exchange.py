"""One step's conversation with the model, in the form in which it is saved."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from hashlib import sha256

from pydantic import TypeAdapter, ValidationError

from . import prompts
from .library import Atom
from .model import ModelRequest, Step
from .options import Options
from .plans import schema_for

# Enough of a bad reply for the model to see what it did, without paying for a runaway one twice.
_REJECTED_CHARACTERS = 4000
_BYTES_FOR_A_FURTHER_FACT = 200


@dataclass
class Exchange:
    """`refs` are what the model is shown, in the order of their numbers. The first `new` are the period's own."""

    step: Step
    refs: list[str]
    new: int
    lookups: int = 0
    reply: str | None = None
    truncated: bool = False
    rejected: str | None = None
    error: str | None = None

    def dump(self) -> str:
        return json.dumps(asdict(self), ensure_ascii=False)

    @classmethod
    def load(cls, checkpoint: str) -> "Exchange | None":
        """None if the checkpoint is damaged, as one from a restored export may be. The model is then asked again."""
        try:
            return TypeAdapter(cls).validate_json(checkpoint)
        except ValidationError:
            return None

    def may_look_up(self, options: Options) -> bool:
        return self.step == "consolidate" and self.lookups < options.max_lookups

    def request(self, shown: Sequence[Atom], options: Options) -> ModelRequest:
        may_look_up = self.may_look_up(options)
        if self.step == "extract":
            system, user = prompts.EXTRACT, prompts.transcript(shown)
            most_changes = 1 + self.new + sum(len(atom.text.encode()) for atom in shown) // _BYTES_FOR_A_FURTHER_FACT
        else:
            system, user = prompts.CONSOLIDATE + prompts.LOOK_UP * may_look_up, prompts.listing(shown, self.new)
            most_changes = max(self.new, 2)
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        if self.error is not None:
            # A model that is shown its own cut-off reply writes the same again.
            rejected = "(cut off)" if self.truncated else self.rejected or "(nothing)"
            messages += [
                {"role": "assistant", "content": rejected[:_REJECTED_CHARACTERS]},
                {"role": "user", "content": prompts.REPAIR.format(error=self.error)},
            ]
        identity = sha256(json.dumps([self.refs, self.lookups, messages]).encode()).hexdigest()[:12]
        schema = schema_for(self.step, len(shown), most_changes, may_look_up)
        return ModelRequest(self.step, messages, schema, options.max_output_tokens, identity)
