"""Writes files for the importers, and reads back what they give."""

import json
import zipfile

from atom_memory.importers import History


def as_bytes(content):
    return (content if isinstance(content, str) else json.dumps(content, indent=1)).encode()


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, as_bytes(content))
    return path


def said(path, **options):
    return [(message.author, message.text) for message in History(path, **options)]


def texts(memory):
    return [atom.text for atom in memory.list().items]


def counts(report):
    return report.added, report.revised, report.unchanged, report.retired
