"""Reads files of messages.

A format is one module with a function from a `Source` to `Located` messages. `fields` and `times` hold what the
formats share, and `files` runs them.
"""

from .files import CheckedFiles, check_files, import_files, read_messages
from .times import DateOrder, parse_time

__all__ = ["CheckedFiles", "DateOrder", "check_files", "import_files", "parse_time", "read_messages"]
