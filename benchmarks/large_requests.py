"""Sends the largest requests that HTTP allows to every REST route and MCP tool, and reports what each one cost.

    python -m benchmarks.large_requests

The server is the real command, searching by words only, on a store of 20,000 messages. Each request must be answered or
clearly refused within 1 GB and 5 seconds. One server takes them all in turn, so a peak includes what earlier requests
left behind. It is started anew after a request that fails. The figures come from /proc, so this needs Linux.
"""

from __future__ import annotations

import argparse
import http.client
import json
import os
import re
import resource
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

from atom_memory.server.sizes import REQUEST_BYTES
from benchmarks.clients import COMMAND
from benchmarks.report import print_environment, print_table
from benchmarks.request_cases import Case, build_store, cases

_MEGABYTES, _SECONDS = 1000, 5
_ERROR_BYTES = 1000


class Cost(NamedTuple):
    case: str
    outcome: str
    clear: bool
    seconds: float
    cpu_seconds: float
    megabytes: float

    @property
    def passed(self) -> bool:
        return self.clear and self.seconds <= _SECONDS and self.megabytes <= _MEGABYTES


class Server(NamedTuple):
    address: str
    process: Path

    def cpu_seconds(self) -> float:
        user, system = (self.process / "stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def reset_peak(self) -> None:
        (self.process / "clear_refs").write_text("5")

    def peak_megabytes(self) -> float:
        """Infinite if the server has died."""
        peak = re.search(r"VmHWM:\s*(\d+)", (self.process / "status").read_text())
        return int(peak[1]) * 1024 / 1e6 if peak else float("inf")


@contextmanager
def capped_server(path: Path) -> Iterator[Server]:
    """The cap is well above the target, so that a miss is measured and still spares the machine."""
    arguments = [*COMMAND, "serve", "--db", str(path), "--port", "0", "--json", "--allow-purge"]
    environment = os.environ | {"ATOM_MEMORY_EMBEDDER": "none"}
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, env=environment) as process:
        try:
            assert process.stdout is not None
            resource.prlimit(process.pid, resource.RLIMIT_DATA, (2 * _MEGABYTES * 10**6,) * 2)
            url = json.loads(process.stdout.readline())["url"]
            yield Server(url.removeprefix("http://"), Path(f"/proc/{process.pid}"))
        finally:
            process.kill()


def outcome_of(case: Case, status: int, answer: bytes) -> tuple[str, bool]:
    """What happened, and whether that is an answer or a short refusal."""
    if case.path == "/mcp" and (status == 200 or b'"jsonrpc"' in answer[:20]):
        reply = json.loads(answer)
        if "error" in reply:
            return f"{status} error {reply['error']['code']}", len(answer) < _ERROR_BYTES
        if reply["result"].get("isError"):
            # The SDK gives no cause for a tool that crashed.
            text = reply["result"]["content"][0]["text"]
            code = re.search(r"[A-Z]+_[A-Z]+", text)
            return f"{status} {code[0] if code else 'refused'}", ": " in text and len(answer) < _ERROR_BYTES
    return str(status), status == 200 or (400 <= status < 500 and len(answer) < _ERROR_BYTES)


def send(server: Server, token: str, case: Case, patience: float) -> Cost:
    assert len(case.body) <= REQUEST_BYTES, case.name
    headers = {
        "authorization": f"Bearer {token}",
        "content-type": "application/json",
        "accept": "application/json, text/event-stream",
    }
    server.reset_peak()
    cpu, start = server.cpu_seconds(), perf_counter()
    with closing(http.client.HTTPConnection(server.address, timeout=patience)) as connection:
        try:
            connection.request("POST" if case.body else "GET", case.path, case.body, headers)
            response = connection.getresponse()
            answer = response.read()
        except OSError as error:
            seconds, outcome = perf_counter() - start, (type(error).__name__, False)
        else:
            seconds, outcome = perf_counter() - start, outcome_of(case, response.status, answer)
    return Cost(case.name, *outcome, seconds, server.cpu_seconds() - cpu, server.peak_megabytes())


def measure(path: Path, token: str, remaining: Iterator[Case], patience: float) -> Iterator[Cost]:
    while True:
        with capped_server(path) as server:
            send(server, token, Case("load the index", "/v1/status", b""), 60)
            for case in remaining:
                yield (cost := send(server, token, case, patience))
                if not cost.clear or cost.megabytes > _MEGABYTES:
                    break
            else:
                return


def print_costs(title: str, costs: list[Cost]) -> None:
    rows = [
        [c.case, c.outcome, f"{c.seconds:.2f}", f"{c.cpu_seconds:.2f}", f"{c.megabytes:.0f}", "" if c.passed else "no"]
        for c in costs
    ]
    print_table([title, "Status", "Seconds", "CPU seconds", "Peak MB", "Passed"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="a regular expression that the names of the requests must match")
    parser.add_argument("--patience", type=float, default=20, help="seconds to wait for each (default: %(default)s)")
    parser.add_argument("--scratch", type=Path, help="a folder on disk for the store (default: the temporary folder)")
    args = parser.parse_args()
    print_environment("mcp", "fastapi", "pydantic", "uvicorn")
    with TemporaryDirectory(dir=args.scratch) as scratch:
        path = Path(scratch) / "store.db"
        store = build_store(path)
        chosen = (case for case in cases(store) if re.search(args.only, case.name))
        costs = list(measure(path, store.token, chosen, args.patience))
    print_costs("Request", costs)
    print_costs("Slowest and largest", [max(costs, key=lambda c: c.seconds), max(costs, key=lambda c: c.megabytes)])
    passed = sum(cost.passed for cost in costs)
    print(f"{passed} of {len(costs)} were answered or clearly refused within {_MEGABYTES} MB and {_SECONDS} seconds.")
    raise SystemExit(passed < len(costs))


if __name__ == "__main__":
    main()
