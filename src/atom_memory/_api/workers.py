"""Names for the holders of leases."""

import os
import platform
import secrets
from pathlib import Path


def _machine() -> str:
    """Containers can share a host name, but then their process numbers come from different namespaces."""
    namespace = Path("/proc/self/ns/pid")
    return f"{platform.node()}/{namespace.readlink() if namespace.is_symlink() else ''}"


def new_worker() -> str:
    return f"{secrets.token_hex(8)} {os.getpid()} {_machine()}"


def has_died(worker: str) -> bool:
    """Lets a restarted Writer resume at once. A worker on another machine is only known by its lease running out."""
    _, pid, machine = worker.split(" ", 2)
    if os.name != "posix" or machine != _machine():
        return False
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        return False
    return False
