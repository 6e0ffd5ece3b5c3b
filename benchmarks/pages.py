"""The `pages` benchmark: how long each page of the console takes to show its content in Chromium."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from urllib.parse import unquote, urlsplit

import click
import pyarrow as pa
import pyarrow.parquet as pq
from playwright.sync_api import Page, sync_playwright
from starlette.routing import compile_path

from benchmarks.clients import PROGRAM, require
from benchmarks.imp_corpus import Corpus
from benchmarks.options import keep_option, output_option, save, size_option
from benchmarks.scratch import scratch_folder
from reservoir.access.grants import Terms, grant
from reservoir.access.principal import OWNER
from reservoir.access.tokens import add_token
from reservoir.access.users import add_user
from reservoir.errors import ReservoirError
from reservoir.loading import find_inputs, load
from reservoir.progress import note
from reservoir.project import SETTINGS_FILE, Project, open_project
from reservoir_console.output import print_grid
from reservoir_deploy.sandbox.model import Description
from reservoir_deploy.sandbox.requests import request_sandbox
from reservoir_deploy.stack import running
from reservoir_imp.catalogue.refresh import refresh_catalogue
from reservoir_imp.entries import open_entries
from reservoir_imp.search.indexing import update_index

READER = "reader"
# Not the marketplace's, which would analyse all the documents meanwhile.
ROLES = ["kafka", "registry", "connect", "persister", "console"]
VIEWS = [
    "/?find=table7",
    "/marketplace?q=babak",
    "/marketplace?q=flights&kind=document&department=operations",
    "/query?table=flights",
    "/planner?table=flights",
    *(f"/tables/flights?view={view}" for view in ("overview", "profile", "lineage", "history")),
]
FLOW = """
extract:
  table0: {dimensions: column0, measures: {column1: additive}}
transform:
  with_twice: [{from: table0}, {derive: {twice: column1 * 2}}]
load:
  doubled: {facts: with_twice}
"""
# From the start of the navigation to the first frame after the page's content is whole.
_STOPWATCH = """window.shown = new Promise((done) => {
    const look = () => document.querySelector("main[aria-busy=false] h1")
        ? requestAnimationFrame(() => done(performance.now())) : requestAnimationFrame(look);
    look();
})"""


@dataclass(frozen=True)
class Timing:
    page: str
    user: str
    first_seconds: float
    median_seconds: float


@click.command()
@size_option("--tables", 1000, "Tables beside the demo's.")
@size_option("--documents", 100_000, "Two-page documents.")
@size_option("--rounds", 3, "Visits to each page after the first.")
@keep_option
@output_option
def pages(tables: int, documents: int, rounds: int, keep: Path | None, output: Path | None) -> None:
    """Time every declared page, for the owner and for a user who may read a tenth of the tables."""
    os.environ["RESERVOIR_IMP_SEMANTIC"] = "false"
    if not (program := shutil.which("chromium")):
        raise ReservoirError("This benchmark needs `chromium` on the PATH. Install it.")
    with scratch_folder() as folder:
        root = keep or folder / "demo"
        project = open_project(root) if (root / SETTINGS_FILE).exists() else _filled(root, tables, documents)
        tokens = {
            OWNER.name: project.state.secrets().token,
            READER: add_token(project, OWNER, READER, "bench"),
        }
        with running(project, only=ROLES), sync_playwright() as playwright:
            browser, results = playwright.chromium.launch(executable_path=program), list[Timing]()
            for user, token in tokens.items():
                tab = browser.new_page(base_url=f"http://{project.address('console')}")
                tab.request.get("/", params={"token": token})
                tab.add_init_script(_STOPWATCH)
                results += _timings(tab, user, rounds)
                tab.close()
    save(results, output)
    cells = [
        [one.page[:60], one.user, f"{one.first_seconds:.2f}", f"{one.median_seconds:.2f}"] for one in results
    ]
    print_grid(["page", "user", "first visit s", "median s"], cells, right=[2, 3])
    print("The first line's first visit meets a console that has just started, and an empty browser cache.")


def _filled(root: Path, tables: int, documents: int) -> Project:
    note(f"Running the demo, then adding {tables:,} tables and {documents:,} documents")
    demo = subprocess.run([PROGRAM, "demo", root], capture_output=True, text=True, check=False)
    require(demo.returncode, 0, f"{demo.stderr}The demo's exit status")
    with scratch_folder() as folder:
        project, file = open_project(root), folder / "rows.parquet"
        pq.write_table(pa.table({f"column{number}": range(100) for number in range(20)}), file)
        add_user(project, OWNER, READER)
        for number in range(tables):
            load(project, find_inputs(str(file), {}), table := f"table{number}")
            if number % 10 == 0:
                (root / "views" / f"view{number}.sql").write_text(f"select column1 from {table}")
                grant(project, OWNER, READER, table, Terms())
    (root / "flows" / "doubled.yml").write_text(FLOW)
    for number in range(20):
        asked = Description(name=f"study{number}", user=READER, tables=("flights", "weather"))
        request_sandbox(project, OWNER, asked)
    for resource in ("flights", "planes", "airlines", "folder:unit0", "folder:operations"):
        grant(project, OWNER, READER, resource, Terms())
    with open_entries(project) as entries, entries.writing():
        entries.put(Corpus(documents).entries())
    refresh_catalogue(project)
    update_index(project)
    return project


def _timings(tab: Page, user: str, rounds: int) -> Iterator[Timing]:
    """A page whose path has parts is opened by the first link to it that another page shows."""
    from reservoir_console.web.frame import PAGES
    from reservoir_console.web.mount import load_site

    load_site()
    paths = sorted(path for path, page in PAGES.items() if user == OWNER.name or not page.for_admins)
    waiting = [*(path for path in paths if "{" not in path), *VIEWS]
    unseen = {path: compile_path(path)[0] for path in paths if "{" in path}
    for address in waiting:  # it grows meanwhile
        first, *later = (_seconds(tab, address) for _ in range(rounds + 1))
        yield Timing(address, user, first, median(later))
        for link in tab.eval_on_selector_all(
            "main a[href^='/']", "all => all.map(a => a.getAttribute('href'))"
        ):
            path = unquote(urlsplit(link).path)
            if path not in PAGES and (
                found := next((one for one in unseen if unseen[one].match(path)), None)
            ):
                del unseen[found]
                waiting.append(link)
    if unseen:
        note(f"Not measured for {user}, since no page links to one: {', '.join(unseen)}")


def _seconds(tab: Page, address: str) -> float:
    answer = tab.goto(address, wait_until="commit")
    milliseconds = tab.evaluate("window.shown")
    errors = tab.get_by_role("alert").all_inner_texts()
    require((answer and answer.status, errors), (200, []), f"The status and the errors of {address}")
    return float(milliseconds) / 1000
