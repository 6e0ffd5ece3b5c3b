"""The manual cannot drift from the product."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import get_type_hints

import click
import pytest

from reservoir.settings import Settings, TableSettings, read_settings
from reservoir_console.cli import cli
from support import FREE_PORTS, run_cli

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_every_setting_is_documented():
    sections = {**get_type_hints(Settings), "tables.T": TableSettings}
    del sections["tables"]
    keys = {f"{section}.{key}" for section, kind in sections.items() for key in kind.__struct_fields__}

    assert keys <= set(re.findall(r"`([\w.]+)`", (ROOT / "docs" / "settings.md").read_text()))


def test_every_command_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    groups = [command for command in cli.commands.values() if isinstance(command, click.Group)]
    names = [name for group in (cli, *groups) for name in group.commands]

    before = "`|reservoir |table |connect |job |flow |vault |imp |access |sandbox |make "
    assert [name for name in names if not re.search(rf"({before}){name}\b", manual)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_settings_are_valid(page, tmp_path):
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists()
    for example in blocks(page, "toml"):
        (tmp_path / "example.toml").write_text(
            example if "[project]" in example else f'{example}[project]\nname = "x"'
        )
        assert read_settings(tmp_path / "example.toml", dict.fromkeys(re.findall(r"env:(\w+)", example), "x"))


def test_the_readmes_first_project_works(tmp_path):
    script = blocks(PAGES[0], "sh")[1].replace("source .venv/bin/activate", "")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    try:
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=tmp_path,
            env={**os.environ, **FREE_PORTS, "PATH": path},
            capture_output=True,
            text=True,
            check=False,
        )
    finally:
        run_cli(tmp_path / "shop", "down")

    assert done.returncode == 0, done.stderr
    assert re.search(r"2 +34\.9", done.stdout)
