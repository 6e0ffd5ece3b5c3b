"""The manual's pages as data, and a reader who types their commands."""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

from reservoir_console.cli import cli
from support import FREE_PORTS, wait_until

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.rglob("*.md")), *sorted(ROOT.glob("examples/*/README.md"))]
# A reader takes seconds between two commands. These change nothing, so they are repeated until the stack has caught up.
_LOOKS = re.compile(r"reservoir (query|connect status|table rejects)\s|cat [^>]*$")


def label(page):
    return str(page.relative_to(ROOT))


@cache
def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def _inline(page, *kinds):
    return [child for token in _tokens(page) for child in token.children or () if child.type in kinds]


def blocks(page, language):
    return [token.content for token in _tokens(page) if token.type == "fence" and token.info == language]


def spans(page):
    return [token.content for token in _inline(page, "code_inline")]


def links(page):
    return [token.attrGet("href") or token.attrGet("src") for token in _inline(page, "link_open", "image")]


def anchors(page):
    """The ids that GitHub gives the headings."""
    tokens = _tokens(page)
    titles = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
    slugs = [re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles]
    return {slug + f"-{slugs[:at].count(slug)}" * (slug in slugs[:at]) for at, slug in enumerate(slugs)}


def commands(script):
    """The words of each simple command, also of those inside `$(...)`."""
    script = re.sub(r"<<'?(\w+)'?(.*?)\n.*?^\1$", r"\2", script, flags=re.DOTALL | re.MULTILINE)
    script = "\n".join([script, *re.findall(r"\$\((.*?)\)", script)]).replace("\\\n", " ")
    words = shlex.shlex(re.sub(r"(?m)(^| )#.*", "", script), posix=True, punctuation_chars="();|&\n")
    words.whitespace, words.whitespace_split, words.commenters = " ", True, ""
    found = [[]]
    for word in words:
        found.append([]) if word and not word.strip("();|&\n") else found[-1].append(word)
    return [_without_redirection(each) for each in found if each]


def _without_redirection(words):
    return words[: next((at for at, word in enumerate(words) if word in (">", ">>", "<")), None)]


@dataclass(frozen=True)
class Step:
    script: str
    output: str | None  # the `text` block that follows it


def steps(page):
    fences = [token for token in _tokens(page) if token.type == "fence"]
    return [
        Step(fence.content, after.content if after and after.info == "text" else None)
        for fence, after in zip(fences, [*fences[1:], None], strict=True)
        if fence.info == "sh"
    ]


def shows(expected, printed):
    """Whether a page shows what was printed. `…` stands for any text, and alone on its line for any lines."""
    lines = [
        line for line in printed.splitlines() if not re.search(r" \d+:\d\d:\d\d$", line)
    ]  # progress bars
    pattern = "".join(
        "(?:.*\n)*" if line == "…" else f"{'.*'.join(map(re.escape, line.split('…')))}\n"
        for line in _tidied(expected.splitlines())
    )
    return bool(re.fullmatch(pattern, "".join(f"{line}\n" for line in _tidied(lines))))


def _tidied(lines):
    return [" ".join(line.split()) for line in lines if line.strip(" ─")]


class Reader:
    """One shell session: the folder and the variables last from one block to the next."""

    def __init__(self, folder, **variables):
        self._memory = folder / ".variables"
        (folder / ".curlrc").write_text("silent\nshow-error\nfail-with-body\nnoproxy = *\n")
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        own = {"PATH": path, "PWD": str(folder), "CURL_HOME": str(folder), "PYTHONUNBUFFERED": "1"}
        self.variables = {**os.environ, **FREE_PORTS, **own, **variables}

    def type(self, script):
        """Run a block, which must succeed, and return all that it printed."""
        done = self._run(script)
        assert done.returncode == 0, f"{script}\n{done.stdout}"
        return done.stdout

    def follow(self, step):
        """Run a block, and compare what it prints with the page. Where the page shows nothing, so must it."""
        printed = []

        def agrees():
            done = self._run(step.script)
            printed.append(done.stdout)
            may_fail = "Error:" in (step.output or "")
            return bool(done.returncode) == may_fail and shows(step.output or "", done.stdout)

        try:
            assert wait_until(agrees, timeout=240) if _LOOKS.match(step.script) else agrees()
        except BaseException as error:
            error.add_note(
                f"{step.script}\nprinted\n{''.join(printed[-1:])}\nand the page shows\n{step.output}"
            )
            raise

    def _run(self, script):
        done = subprocess.run(
            ["bash", "-aeo", "pipefail", "-c", f"trap 'env -0 > \"{self._memory}\"' EXIT\n{script}"],
            cwd=self.variables["PWD"],
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        self.variables = dict(pair.split("=", 1) for pair in self._memory.read_text().split("\0") if pair)
        return done


def is_plain(script):
    """Whether a block is only `reservoir` commands, and needs no shell."""
    return not re.search(r"[$~;|&]| > [a-z]", script) and all(
        words[0] == "reservoir" for words in commands(script)
    )


def call(folder, script):
    """Run a plain block in this process, which then imports the product once for all of them."""
    os.chdir(folder)
    for _, *arguments in commands(script):
        try:
            cli(arguments, prog_name="reservoir")
        except SystemExit as end:
            assert not end.code, script
