"""The examples in the README and docs run, and print what the pages say.

A `python` block prints the `text` block right after it, or else nothing. A `console` block is a shell session.
"""

import os
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import click
import pytest

from atom_memory.cli import cli
from atom_memory.importers import parse_time
from atom_memory.importers.fields import SYNONYMS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
REF = re.compile(r"\b[0-9a-v]{12}\.[0-9a-v]{6}\b")


def blocks(pattern):
    return [
        pytest.param(*match.groups(""), id=f"{page.name}:{match.string.count(chr(10), 0, match.start()) + 1}")
        for page in PAGES
        for match in re.finditer(pattern, page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    ]


def page_text(name):
    return (ROOT / "docs" / name).read_text("utf-8")


@pytest.fixture(params=["default", "none"])
def scratch_clone(request, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ATOM_MEMORY_EMBEDDER", request.param)
    monkeypatch.setenv("ATOM_MEMORY_DB", str(tmp_path / "unnamed.db"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.usefixtures("scratch_clone")
@pytest.mark.parametrize(("code", "shown"), blocks(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?"))
def test_a_python_example_prints_what_its_page_shows(code, shown, capsys):
    exec(compile(code, "example", "exec"), {"__name__": "__main__"})
    assert capsys.readouterr().out == shown


@pytest.mark.usefixtures("scratch_clone")
@pytest.mark.parametrize("session", blocks(r"^```console\n(.*?)^```"))
def test_a_shell_session_prints_what_its_page_shows(session):
    lines = session.splitlines()
    script = "\n".join(line[2:] for line in lines if line.startswith("$ "))
    shown = "\n".join(line for line in lines if not line.startswith("$ "))
    result = subprocess.run(["sh", "-c", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8")
    assert REF.sub("REF", result.stdout).strip() == REF.sub("REF", shown).strip()
    assert result.returncode == 0


@pytest.mark.parametrize("name", cli.commands)
def test_a_command_is_documented_with_its_options(name):
    page = page_text("cli.md")
    assert re.search(rf"^\| `{name}[ `]", page, re.MULTILINE)
    commands = getattr(cli.commands[name], "commands", {name: cli.commands[name]}).values()
    options = [param.opts[0] for command in commands for param in command.params if isinstance(param, click.Option)]
    assert [option for option in options if not re.search(rf"`{option}[ `]", page)] == []


@pytest.mark.parametrize("module", ["", ".importers", ".openai", ".serialising", ".writer"])
def test_every_public_name_is_documented(module):
    pages = "\n".join(page.read_text("utf-8") for page in PAGES)
    in_code = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", pages, re.DOTALL))))
    assert set(import_module(f"atom_memory{module}").__all__) - in_code == set()


def test_every_field_name_of_an_import_is_documented():
    page = page_text("importing.md")
    assert [name for names in SYNONYMS.values() for name in names.split() if f"`{name}`" not in page] == []


def test_the_documented_times_are_all_read():
    table = page_text("importing.md").partition("## Times")[2].partition("\nA time without")[0]
    examples = [example for example in re.findall(r"`([^`]*\d{4}[^`]*)`", table) if example != "01/02/2025"]
    assert {parse_time(example).strftime("%Y-%m") for example in examples} == {"2025-03"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
