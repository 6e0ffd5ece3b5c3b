"""Data projects as entries of the marketplace, which only their members and administrators find."""

from contextlib import suppress

import msgspec

from reservoir.access.terms import PROJECT
from reservoir.project import Project
from reservoir_deploy.sandbox.model import Sandbox
from reservoir_deploy.sandbox.notebooks import notebook_contents, notebooks
from reservoir_deploy.sandbox.places import Place
from reservoir_imp.entries import open_entries
from reservoir_imp.model import Entry, Mention

LONGEST_TEXT = 2_000_000
_listed: dict[tuple[object, str], object] = {}  # what this process last made each entry from


def list_projects(project: Project) -> None:
    """Bring the entries up to date. Cells' outputs are left out: they hold data, and outlive its grant."""
    if not project.state.names_in("sandboxes"):
        return  # without loading the store, which would slow every search
    from reservoir_deploy.sandbox.records import all_sandboxes

    for sandbox in all_sandboxes(project):
        name = sandbox.description.name
        basis = (sandbox, notebooks(Place(project.state, name).home))
        if _listed.get((project.root, name)) != basis:
            entry = _entry(project, sandbox)
            with open_entries(project) as entries, entries.writing():
                entries.put([entry])
            _listed[project.root, name] = basis


def _entry(project: Project, sandbox: Sandbox) -> Entry:
    from reservoir_imp.convert.notebook import written_in

    asked = sandbox.description
    text, changed = asked.purpose, sandbox.requested
    for notebook, content in notebook_contents(Place(project.state, asked.name).home):
        changed = max(changed, notebook.changed)
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            text = f"{text}\n\n{notebook.path}\n\n{written_in(content)}"[:LONGEST_TEXT]
    return Entry(
        id=PROJECT + asked.name,
        kind="project",
        title=asked.name,
        guard=PROJECT + asked.name,
        text=text.strip(),
        summary=asked.purpose,
        authors=asked.members,
        date=changed,
        mentions=tuple(Mention(table, 1, ()) for table in asked.tables),
    )
