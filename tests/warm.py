"""Like `python` and `run` in helpers.py, but each process is forked from one that has already imported the package.

Importing is most of what a short process costs. Use helpers.py for a test of how a program starts or ends: what it
imports, what it reads from the environment while importing, or what happens at exit.
"""

import multiprocessing
import os
import sys
import threading
from contextlib import contextmanager, suppress
from textwrap import dedent

import helpers

PRELOADED = ["atom_memory.cli", "atom_memory.writer", "psycopg", "psycopg_pool", "pytest"]


def _execute(program, arguments, environment, stdin, stdout):
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["-c", *arguments]
    sys.stdin, sys.stdout = _text(stdin, "r"), _text(stdout, "w")
    exec(program, {"__name__": "__main__"})


def _text(end, mode):
    with end:
        return os.fdopen(os.dup(end.fileno()), mode, buffering=1, encoding="utf-8")


class Process:
    """The part of `subprocess.Popen` that the tests use."""

    def __init__(self, program, arguments, environment):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(PRELOADED)
        (its_input, stdin), (stdout, its_output) = context.Pipe(duplex=False), context.Pipe(duplex=False)
        self._process = context.Process(target=_execute, args=(program, arguments, environment, its_input, its_output))
        with its_input, its_output:
            self._process.start()
        self.stdin, self.stdout = _text(stdin, "w"), _text(stdout, "r")

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def kill(self):
        self._process.kill()

    def wait(self, timeout=None):
        self._process.join(timeout)
        assert self.returncode is not None, "The process is still running."
        return self.returncode

    def communicate(self, line=None, timeout=120):
        (deadline := threading.Timer(timeout, self.kill)).start()
        try:
            with suppress(BrokenPipeError), self.stdin:
                self.stdin.write(line or "")
            printed = self.stdout.read()
            self.wait()
        finally:
            deadline.cancel()
        return printed, None


@contextmanager
def python(code, *arguments, **environment):
    if sys.platform != "linux":
        with helpers.python(code, *arguments, **environment) as process:
            yield process
        return
    program = f"import sys\nimport atom_memory as am\n{dedent(code)}"
    process = Process(program, [str(argument) for argument in arguments], os.environ | environment)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        with suppress(BrokenPipeError), process.stdout:
            process.stdin.close()


def run(code, *arguments, **environment):
    with python(code, *arguments, **environment) as process:
        return helpers.finish(process)
