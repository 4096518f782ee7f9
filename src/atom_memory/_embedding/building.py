"""Downloads and converts a model in a process of its own.

Unlike a thread, a process can be stopped at any moment, and can clear up after a parent that was killed. It also keeps
the conversion's memory and work away from the calls that go on meanwhile.
"""

import atexit
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from atom_memory._embedding import spec
from atom_memory._embedding.cache import Workshop
from atom_memory._values.errors import EmbedderError

_LOOK_EVERY = 0.02
_CLEARING_SECONDS = 5


class Build:
    """Starts at once, and stops when this process ends. Afterwards `error` is empty, or says what went wrong."""

    def __init__(self, model: spec.Model, cache: Path, folder: Path | None, show_progress: bool) -> None:
        self.error = ""
        self._model, self._cache, self._folder, self._owner = model, cache, folder, os.getpid()
        # Made now, because its imports would fail once Python has begun to exit.
        self._workshop = Workshop(model, cache)
        # In a frozen or embedded Python, the executable is the application itself.
        has_python = Path(sys.executable or "").name.lower().startswith("python")
        self._process = self._spawn(show_progress) if has_python else None
        # Not the thread's own state: after Ctrl-C in `join`, Python 3.11 takes a running thread for ended.
        self._ended = threading.Event()
        threading.Thread(target=self._run, name="atom-memory-download", daemon=True).start()
        atexit.register(self._stop)

    def is_running(self) -> bool:
        return not self._ended.is_set()

    def wait(self) -> None:
        # On Windows, Ctrl-C cannot interrupt a wait that has no timeout.
        while self.is_running():
            self._ended.wait(0.2)

    def _spawn(self, show_progress: bool) -> subprocess.Popen[bytes]:
        settings = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "HF_HUB_VERBOSITY": "error"}
        if not (show_progress and os.isatty(2)):
            settings["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
        arguments = [self._model.build_name, str(self._cache), str(self._folder or ""), str(self._owner)]
        return subprocess.Popen(
            [sys.executable, "-P", "-c", f"import sys, {__name__} as module; module.main(*sys.argv[1:])", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            env=os.environ | settings,
            # Ctrl-C is for the parent, which may choose to go on.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )

    def _run(self) -> None:
        said, ending = "", "an unexpected error"
        try:
            if self._process is None:
                self._workshop.build(self._folder)
            else:
                said = self._process.communicate()[0].decode(errors="replace").strip()
                ending = f"status {self._process.returncode}"
        except EmbedderError as error:
            said = str(error)
        finally:
            if not (self._cache / self._model.build_name).is_dir():
                role = self._model.role
                self.error = said or f"Preparing the {role} ended with {ending}. Check the free memory, and try again."
            self._workshop.clear_if_abandoned()
            self._ended.set()

    def _stop(self) -> None:
        # A forked child inherits this exit hook, but not the build.
        if self._process is not None and os.getpid() == self._owner:
            self._process.kill()
            self._ended.wait(_CLEARING_SECONDS)


def main(build_name: str, cache: str, folder: str, parent: str) -> None:
    """The other process. It prints the reason for a failure."""
    workshop = Workshop(spec.MODELS[build_name], Path(cache))

    def stop(*_: object) -> None:
        workshop.clear()
        os._exit(128 + signal.SIGTERM)

    def stop_with_parent() -> None:
        while os.getppid() == int(parent):
            time.sleep(_LOOK_EVERY)
        os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGTERM, stop)
    # Windows does not tell when a parent has gone. There, the build of a killed parent runs to its end.
    if os.name == "posix":
        threading.Thread(target=stop_with_parent, daemon=True).start()
    try:
        workshop.build(Path(folder) if folder else None)
    except EmbedderError as error:
        os.write(1, str(error).encode(errors="replace"))
