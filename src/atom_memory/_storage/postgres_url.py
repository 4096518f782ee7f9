"""Reads a connection URL. No message from here repeats any of it, since it may hold a password."""

from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from .._model.errors import InvalidInput

_DEFAULTS = {
    "connect_timeout": 10,
    "fallback_application_name": "atom-memory",
    # A standby can be behind, and would serve text that has been purged.
    "target_session_attrs": "primary",
    # Without these, a call to a machine that has vanished waits for hours.
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
}


def parse_url(url: str) -> tuple[dict[str, Any], str]:
    """The connection parameters, and the URL without its password and options."""
    invalid = InvalidInput(
        "The PostgreSQL URL is not valid. Write postgresql://user:password@host:port/database, with @ / ? & and % "
        "in a password or an option as %40 %2F %3F %26 and %25."
    )
    # libpq would take the rest of such a password for a host or a port, and print it in its errors.
    if not url.isprintable() or any(mark in url.partition("://")[2].rpartition("@")[0] for mark in "@/?"):
        raise invalid
    try:
        given = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        raise invalid from None
    # Here "user:password" has lost its "@host".
    if str(given.get("port", "")).strip("0123456789,"):
        raise invalid
    if any("password=" in str(value) for name, value in given.items() if name != "password"):
        raise invalid
    user, port = given.get("user"), given.get("port")
    address = f"{f'{user}@' if user else ''}{given.get('host', '')}{f':{port}' if port else ''}"
    return {**_DEFAULTS, **given, "client_encoding": "utf8"}, f"postgresql://{address}/{given.get('dbname', '')}"
