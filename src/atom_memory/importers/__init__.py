"""Reads other tools' files as they are. The format is told from the content."""

from .history import History
from .importing import CheckedHistory, ImportReport, check_history, import_history
from .times import DateOrder, parse_time

__all__ = ["CheckedHistory", "DateOrder", "History", "ImportReport", "check_history", "import_history", "parse_time"]
