"""The `organize` command."""

import os
from typing import TYPE_CHECKING, Any

import click

import atom_memory
from atom_memory import Memory, Where
from atom_memory.serialising import as_dict

from . import layout, options
from .store import StoreOptions
from .terminal import emit, emit_json, progress_bar, tell
from .values import text_or_stdin

if TYPE_CHECKING:
    from atom_memory import Writer, WriterReport
    from atom_memory.openai import OpenAIModel

_STOPS = {
    "budget": "The budget is spent. Run it again to go on.",
    "unavailable": "The model is unavailable. Nothing is lost; run it again when it is back.",
}


model_options = options.together(
    click.option(
        "--model", envvar="ATOM_MEMORY_WRITER_MODEL", show_envvar=True, help="The model's name at the endpoint."
    ),
    click.option(
        "--base-url",
        envvar="ATOM_MEMORY_WRITER_URL",
        show_envvar=True,
        help="An OpenAI-compatible endpoint, such as http://localhost:11434/v1. Its key is ATOM_MEMORY_WRITER_KEY.",
    ),
    click.option("--timeout", type=click.FloatRange(0, min_open=True), help="Seconds to wait for one reply."),
)


@click.command()
@model_options
@click.option("--estimate", is_flag=True, help="Count calls and tokens, and call no model.")
@click.option("--watch", is_flag=True, help="Keep running, and follow new messages, edits and deletions.")
@click.option("--quiet-seconds", type=float, default=60, show_default=True, help="The lull that --watch waits for.")
@click.option("--next", "wants_request", is_flag=True, help="Print the next request as JSON, for you to answer.")
@click.option("--reply", "request_id", metavar="ID", help="Answer that request from standard input; print the next.")
@click.option("--max-calls", type=int, help="Stop before this many model calls are exceeded.")
@click.option("--max-tokens", type=int, help="Stop before this many tokens, input and output, are exceeded.")
@click.option("--max-messages", type=int, help="The most messages in one period. By default, 200.")
@click.option("--max-bytes", type=int, help="The most text in one period. By default, 24000.")
@click.option("--max-output-tokens", type=int, help="The longest reply. By default, 4096.")
@click.option("--concurrency", type=int, help="Calls in flight. By default, 1.")
@options.filters
@options.store
def organize(
    model: str | None,
    base_url: str | None,
    timeout: float | None,
    estimate: bool,
    watch: bool,
    quiet_seconds: float,
    wants_request: bool,
    request_id: str | None,
    where: Where | None,
    store: StoreOptions,
    as_json: bool,
    **limits: Any,
) -> None:
    """Turn imported messages into cited facts and topics, with a language model.

    Nothing is sent anywhere unless you name a model. It can be interrupted, and goes on where it stopped.
    """
    stepwise = wants_request or request_id is not None
    if [estimate, watch, wants_request, request_id is not None].count(True) > 1:
        raise click.UsageError("Use only one of --estimate, --watch, --next and --reply.")
    if not (model or estimate or stepwise):
        raise click.UsageError(
            "Name a model with --model, and a local one's address with --base-url. Or try --estimate."
        )
    caller = model_of(model, base_url, timeout) if model and not estimate and not stepwise else None
    with store.open() as memory:
        writer = atom_memory.Writer(memory, caller, **{name: n for name, n in limits.items() if n is not None})
        if estimate:
            cost = writer.estimate(where)
            if as_json:
                emit_json(cost)
            else:
                emit(
                    f"{cost.messages:,} messages in {cost.periods:,} periods: about {cost.calls:,} calls, "
                    f"{cost.input_tokens:,} tokens in and {cost.output_tokens:,} out"
                )
        elif stepwise:
            _step(memory, writer, request_id, where)
        elif watch:
            for report in writer.watch(where, quiet=quiet_seconds):
                _print(report, as_json)
        else:
            periods = writer.estimate(where).periods
            with progress_bar("Organising", periods) as progress:
                report = writer.run(where, progress=lambda done, calls: progress(done))
            _print(report, as_json)
            if report.failures or report.stopped == "unavailable":
                raise click.exceptions.Exit(1)


def model_of(name: str, base_url: str | None, timeout: float | None) -> "OpenAIModel":
    from atom_memory.openai import OpenAIModel

    waiting: dict[str, Any] = {} if timeout is None else {"timeout": timeout}
    return OpenAIModel(name, base_url=base_url, api_key=os.environ.get("ATOM_MEMORY_WRITER_KEY"), **waiting)


def _step(memory: Memory, writer: "Writer", request_id: str | None, where: Where | None) -> None:
    try:
        if request_id is None:
            request = writer.next_request(where)
        else:
            request = writer.submit(request_id, text_or_stdin("-"), where)
    finally:
        writer.close()
    status = memory.backlog(where).status()
    emit_json({"request": request, "pending": status.pending, "failures": status.failures})


def _print(report: "WriterReport", as_json: bool) -> None:
    if as_json:
        emit_json(as_dict(report) | {"failed": report.failed})
    else:
        emit(
            f"{report.periods} periods organised in {report.calls} calls ({report.input_tokens:,} tokens in, "
            f"{report.output_tokens:,} out), {report.failed} failed, {report.pending} messages pending"
        )
    for failure in report.failures:
        tell(f"failed: {layout.failure(failure)}")
    if report.stopped in _STOPS:
        tell(_STOPS[report.stopped])
