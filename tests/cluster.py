"""A real, throw-away PostgreSQL server on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

PASSWORD = "s3same-0pen"


def programs():
    """Debian keeps the server's programs off the PATH."""
    found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    return found and Path(found).resolve().parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Cluster:
    def __init__(self, folder):
        self.data, self.port = Path(folder, "data"), free_port()
        self.url = f"postgresql://atom:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        # The server refuses to run as root.
        self._user = "nobody" if os.name == "posix" and os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)

    def run(self, program, *arguments):
        command = [programs() / program, "-D", self.data, *arguments]
        result = subprocess.run(command, user=self._user, cwd=self.data.parent, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr

    def control(self, *arguments):
        self.run("pg_ctl", "-l", self.data.parent / "log", *arguments)

    def sql(self, statement):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []


@contextmanager
def running(*settings, standby_of=None):
    with tempfile.TemporaryDirectory(prefix="atom-postgres-") as folder:
        cluster = Cluster(folder)
        if standby_of:
            cluster.run("pg_basebackup", "-d", standby_of.url, "--write-recovery-conf", "--checkpoint=fast", "-N")
        else:
            (secret := Path(folder, "password")).write_text(PASSWORD)
            # The default way to check a password, SCRAM, is slow by design and nearly doubles the cost of connecting.
            cluster.run("initdb", "-N", "-U", "atom", "-A", "md5", "--pwfile", secret, "-E", "UTF8", "--no-locale")
        with (cluster.data / "postgresql.conf").open("a") as file:
            local = [f"port={cluster.port}", "listen_addresses='127.0.0.1'", "unix_socket_directories=''"]
            print("", *local, *settings, sep="\n", file=file)
        cluster.control("start")
        try:
            yield cluster
        finally:
            if (cluster.data / "postmaster.pid").exists():
                cluster.control("stop", "-m", "immediate")


def empty(connection):
    """Far quicker than a new database."""
    sizes = connection.execute(
        "SELECT oid::regclass::text, pg_relation_size(oid) FROM pg_class"
        " WHERE relnamespace = to_regnamespace('atom_memory') AND relkind = 'r' AND relname != 'format'"
    ).fetchall()
    connection.execute(";".join(f"DELETE FROM {table}" for table, size in sizes if size))
    # Every later test would have to read past the deleted rows.
    if bloated := [table for table, size in sizes if size > 256 << 10]:
        connection.execute(f"VACUUM {', '.join(bloated)}")
