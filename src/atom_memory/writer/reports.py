"""What the Writer says about a run, before and after."""

from collections.abc import Iterable
from dataclasses import dataclass

from . import context
from .driver import Stop
from .exchange import Exchange
from .library import Backlog, Failure
from .options import Options
from .prompts import in_transcript_order
from .spending import input_tokens

# What the extracts of a period are taken to cost, as a share of its transcript.
_EXTRACTED_SHARE = 0.3
_BYTES_IN_A_TOKEN = 2.5


@dataclass(frozen=True)
class WriterReport:
    """`periods` were finished and `pending` messages are left. `stopped` says why a run ended before its work did."""

    periods: int
    calls: int
    input_tokens: int
    output_tokens: int
    pending: int
    failures: list[Failure]
    stopped: Stop | None

    @property
    def failed(self) -> int:
        return len(self.failures)


@dataclass(frozen=True)
class Estimate:
    """For a run without repairs or look-ups, in which every period has something to consolidate."""

    messages: int
    periods: int
    calls: int
    input_tokens: int
    output_tokens: int


def estimate(backlogs: Iterable[Backlog], options: Options) -> Estimate:
    """Extraction's input is counted from the real requests. The rest depends on the model, and is a guess."""
    messages = periods = calls = inputs = outputs = 0
    empty_extraction = input_tokens(Exchange("extract", [], 0).request([], options))
    empty_consolidation = input_tokens(Exchange("consolidate", [], 0).request([], options))
    most_existing = int(context.MOST_BYTES / _BYTES_IN_A_TOKEN)
    for backlog in backlogs:
        status = backlog.status()
        messages += status.pending
        existing = most_existing if status.periods_done else 0
        for step, page in backlog.preview():
            periods += 1
            if step == "flush" or not page.items:
                continue
            extraction = input_tokens(Exchange("extract", [], 0).request(in_transcript_order(page.items), options))
            extracts = int((extraction - empty_extraction) * _EXTRACTED_SHARE)
            if step == "extract":
                calls, inputs, outputs = calls + 1, inputs + extraction, outputs + 2 * extracts
            calls, inputs, outputs = calls + 1, inputs + empty_consolidation + extracts + existing, outputs + extracts
            existing = min(existing + extracts, most_existing)
    return Estimate(messages, periods, calls, inputs, outputs)
