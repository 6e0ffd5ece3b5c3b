"""The manual cannot drift from the product. `test_examples.py` runs its commands."""

import re
import shlex
from functools import cache
from typing import get_type_hints
from urllib.parse import unquote, urlsplit

import click
import pytest
from benchmarks.__main__ import benchmarks
from scripts import reference

from manual_pages import DOCS, PAGES, ROOT, anchors, blocks, commands, label, links, shows, spans
from reservoir.settings import Settings, TableSettings, read_settings
from reservoir_console.cli import cli

GROUPS = [name for name, command in cli.commands.items() if isinstance(command, click.Group)]
PLACEHOLDER = re.compile(r"\$|\b[A-Z]+\b")


def test_every_setting_is_documented():
    sections = {**get_type_hints(Settings), "tables.T": TableSettings}
    del sections["tables"]
    keys = {f"{section}.{key}" for section, kind in sections.items() for key in kind.__struct_fields__}

    assert keys <= set(spans(DOCS / "settings.md"))


def test_the_command_reference_is_up_to_date():
    assert reference.PAGE.read_text() == reference.reference(), "Run `python -m scripts.reference`."


def test_examples_of_settings_are_valid(tmp_path):
    examples = [each for page in PAGES for each in blocks(page, "toml") if "entry-points" not in each]
    for example in examples:
        path = tmp_path / "example.toml"
        path.write_text(example if "[project]" in example else f'{example}[project]\nname = "x"')
        assert read_settings(path, dict.fromkeys(re.findall(r"env:(\w+)", example), "x"))


@cache
def targets(page):
    """Each link within the repository, with its file and its anchor."""
    parts = {link: urlsplit(link) for link in links(page)}
    return [
        (link, (page.parent / unquote(part.path)).resolve() if part.path else page, unquote(part.fragment))
        for link, part in parts.items()
        if not part.scheme
    ]


def test_links_lead_to_a_file_and_a_heading():
    broken = [
        f"{label(page)}: {link}"
        for page in PAGES
        for link, file, anchor in targets(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]

    assert not broken, "\n".join(broken)


def test_the_index_leads_to_every_page():
    listed = {file for page in ("README.md", "benchmarks.md") for _, file, _ in targets(DOCS / page)}

    assert set(DOCS.rglob("*.md")) - listed <= {DOCS / "README.md"}


def mistake(words, whole):
    """What the real parser says against a command line, if it is one of ours. Nothing is run."""
    match words:
        case ["reservoir", *arguments]:
            return _refusal(cli, arguments, whole)
        case [group, _, *_] if group in GROUPS and not whole:
            return _refusal(cli, words, whole)
        case ["python", "-m", "benchmarks", *arguments]:
            return _refusal(benchmarks, arguments, whole)
        case ["make", "bench", arguments]:
            return _refusal(benchmarks, shlex.split(arguments.removeprefix("ARGS=")), whole)
    return None


def _refusal(command, arguments, whole):
    """In running text, a command may lack arguments or have placeholders for them."""
    context = click.Context(command)
    try:
        while isinstance(command, click.Group):
            _, arguments, _ = command.make_parser(context).parse_args(list(arguments))
            if not arguments or PLACEHOLDER.match(arguments[0]):
                return None
            name, command, arguments = command.resolve_command(context, arguments)
            context = click.Context(command, context, name)
        if "--help" not in arguments:
            command.parse_args(context, list(arguments))
    except click.UsageError as error:
        text = error.format_message()
        is_sketch = isinstance(error, click.MissingParameter | click.BadOptionUsage) and not whole
        is_stand_in = isinstance(error, click.BadParameter) and PLACEHOLDER.search(
            "".join(text.split("'")[3:4])
        )
        return None if is_sketch or is_stand_in else text
    return None


def command_lines(page):
    yield from ((words, True) for block in blocks(page, "sh") for words in commands(block))
    for span in spans(page):
        if re.match(rf"(reservoir|make bench|python -m benchmarks|{'|'.join(GROUPS)}) [-\w]", span):
            yield from ((words, False) for words in commands(re.sub(r"[][]|\.\.\.", "", span)))


def test_the_parser_takes_every_command_line():
    lines = [(page, *line) for page in PAGES if page != reference.PAGE for line in command_lines(page)]
    wrong = [
        f"{label(page)}: {shlex.join(words)}: {said}"
        for page, words, whole in lines
        if (said := mistake(words, whole))
    ]

    assert len(lines) > 200
    assert not wrong, "\n".join(wrong)


def test_make_has_every_target_that_is_named():
    texts = [text for page in PAGES for text in (*spans(page), *blocks(page, "sh"))]
    named = {target for text in texts for target in re.findall(r"(?m)^make ([a-z]+)", text)}

    assert named <= set(re.findall(r"(?m)^([a-z]+):", (ROOT / "Makefile").read_text()))


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("reservoir tabel list", "No such command"),
        ("cd x && reservoir table show t \\\n  --colour  # why", "No such option"),
        ('eval "$(reservoir env now)"', "unexpected extra argument"),
        ("reservoir load a.csv > log", "Missing option '--table'"),
        ("reservoir query 'select 1' --format xml", "'xml' is not one of"),
        ('make bench ARGS="persist --round 1"', "No such option"),
    ],
)
def test_a_wrong_command_line_is_found(line, said):
    assert said in "".join(mistake(words, whole=True) or "" for words in commands(line))


def test_output_is_compared_in_full_but_for_spacing_and_ellipses():
    assert shows("n  took\n───\n2  … s\n…\nDone.", "n took\n2 15 s\na\nb\nDone.\n")
    assert not any(shows("n\n2", printed) for printed in ("n\n3", "n\n22", "n\n2\n2", "Warning\nn\n2", "n"))
