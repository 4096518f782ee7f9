"""Input past a limit is refused by a process that has little memory and processor time to spare."""

import sys
import zipfile

import pytest
from helpers import run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs resource limits and /proc")

CAPPED = """
    import itertools, resource
    from atom_memory.importers import History

    memory, folder = am.open(embedder=None), sys.argv[1]
    ref, big, nested = memory.write("cat").ref, "x" * (20 << 20), {}
    for _ in range(100_000):
        nested = {"k": nested}
    list(History(f"{folder}/small.json"))
    pages, used = int(open("/proc/self/statm").read().split()[0]), resource.getrusage(resource.RUSAGE_SELF)
    resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + (512 << 20),) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (int(used.ru_utime + used.ru_stime) + 20,) * 2)
    for call in sys.argv[2:]:
        try:
            eval(call)
            print("accepted")
        except am.AtomMemoryError as error:
            print(error.code, len(str(error)) < 500)
"""
TOO_MUCH = [
    "memory.write(big)",
    "memory.write('a', author=big)",
    "memory.write('a', metadata={'k': big})",
    "memory.write('a', metadata=nested)",
    "memory.write('a', links=itertools.repeat(('role', ref)))",
    "memory.write('a', links={'role': [ref] * 20_000_000})",
    "memory.write('a', sources=itertools.repeat(ref))",
    "memory.write_batch(itertools.repeat(am.Create('a')))",
    "memory.correct(itertools.repeat(ref), 'a')",
    "memory.get(itertools.repeat(ref))",
    "memory.ingest([am.Message(big)])",
    "memory.ingest_blob(bytes(257 << 20), 'image/png')",
    "memory.read(big)",
    "memory.search('a', limit=10**9)",
    "memory.search('a', depth=10**9)",
    "list(History(f'{folder}/bomb.zip'))",
    "list(History(f'{folder}/deep.json'))",
    "list(History(f'{folder}/line.jsonl'))",
]


def test_each_limit_refuses_under_a_cap_on_memory_and_time(tmp_path):
    (tmp_path / "small.json").write_text('[{"text": "cat"}]')
    (tmp_path / "deep.json").write_text('[{"text": "cat", "metadata": ' + "[" * 1_000_000)
    (tmp_path / "line.jsonl").write_text('{"text": "cat"}\n{"text": "' + "x" * (70 << 20))
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("conversations.json", b" " * (80 << 20))
    outcomes = dict(zip(TOO_MUCH, run(CAPPED, tmp_path, *TOO_MUCH).splitlines(), strict=True))
    assert outcomes == dict.fromkeys(TOO_MUCH, "LIMIT_EXCEEDED True")
