"""Runs the Writer with a real model, and prints the share of its plans that are valid.

python -m benchmarks.writer_plans --base-url http://127.0.0.1:8080/v1 --model NAME --show
"""

import argparse
import json
from collections import Counter
from collections.abc import Callable
from time import perf_counter

import atom_memory as am
from atom_memory.openai import OpenAIModel

from .writer_history import PERIOD_MESSAGES, history


class Tally:
    """Wraps a model. The Writer is the judge: it asks to repair an invalid plan, and fails a second one."""

    def __init__(self, model: Callable[[am.ModelRequest], am.ModelReply], show: bool) -> None:
        self.plans: Counter[str] = Counter()
        self.repairs: Counter[str] = Counter()
        self._model, self._show = model, show

    def __call__(self, request: am.ModelRequest) -> am.ModelReply:
        reply = self._model(request)
        is_repair = any(message["role"] == "assistant" for message in request.messages)
        (self.repairs if is_repair else self.plans)[request.step] += 1
        if self._show:
            print(f"--- {request.step}\n{request.messages[-1]['content']}\n>>> {reply.text!r}", flush=True)
        return reply


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base-url", required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--periods", type=int, default=8)
    parser.add_argument("--max-output-tokens", type=int, default=1000)
    parser.add_argument("--extra", type=json.loads, default={"temperature": 0}, help="JSON to add to each request")
    parser.add_argument("--show", action="store_true", help="print what the model was shown and what it wrote")
    args = parser.parse_args()

    tally = Tally(OpenAIModel(args.model, base_url=args.base_url, extra=args.extra), args.show)
    start = perf_counter()
    with am.open(embedder=None) as memory:
        memory.ingest(history(args.periods))
        report = am.Writer(memory, tally, max_messages=PERIOD_MESSAGES, max_output_tokens=args.max_output_tokens).run()
    if report.stopped:
        raise SystemExit(f"The run stopped early: {report.stopped}.")

    print("| Step | Plans | Valid at first try | Valid after repair |\n|---|---|---|---|")
    for step, plans in tally.plans.items():
        unrepaired = sum(failure.step == step and "repair" in failure.reason for failure in report.failures)
        shares = [f"{valid} ({valid / plans:.0%})" for valid in (plans - tally.repairs[step], plans - unrepaired)]
        print(f"| {step} | {plans} | {' | '.join(shares)} |")
    print(
        f"{report.periods} periods done, {report.failed} failed, {report.calls} calls, {report.input_tokens} input and "
        f"{report.output_tokens} output tokens, {perf_counter() - start:.0f} s"
    )
    for failure in report.failures:
        print(f"Period {failure.period}, {failure.step}: {failure.reason}")


if __name__ == "__main__":
    main()
