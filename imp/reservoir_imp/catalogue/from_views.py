"""Reads the columns of views, and what they are computed from. It reads no rows."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path

from msgspec.structs import replace

from reservoir.access.origins import named_in, view_sql
from reservoir.access.principal import OWNER
from reservoir.catalog import view_files
from reservoir.errors import ReservoirError
from reservoir.jobs.sql_text import outline
from reservoir.project import Project
from reservoir.query.engine import connect
from reservoir.query.relations import Relations
from reservoir.query.sql import name as quoted
from reservoir.views import providers
from reservoir.words import Word
from reservoir_imp.catalogue.fields import with_fields
from reservoir_imp.catalogue.listing import behind
from reservoir_imp.catalogue.model import Found, Listed, SchemaVersion, schema_changes
from reservoir_imp.catalogue.shelves import Shelves
from reservoir_imp.catalogue.stamps import digest


def read_views(project: Project, shelves: Shelves, files: dict[str, str], models: str, retry: bool) -> None:
    """A view is read again when its definition changes, or the definition or columns of anything behind it."""
    paths, provided, known = view_files(project), _provided(project, shelves, models), shelves.views.all()
    definitions = dict.fromkeys(provided, models) | {
        name: files.get(str(at), "") for name, at in paths.items()
    }
    tables = shelves.tables.all() if definitions else {}
    stamps = _stamps(definitions, tables, known)
    names = {*shelves.views.outdated(stamps), *(name for name in known if retry and known[name].problem)}
    fresh = {}
    if names := names & definitions.keys():
        with connect(project, OWNER) as database:
            relations = Relations(project, database, committed=True, prune=True)
            for name in sorted(names):
                before = known.get(name, Found())
                try:
                    relations.define(name)
                    bare = _of_file(name, paths[name]) if name in paths else provided[name]
                    fresh[name] = _next(before, with_fields(bare, database.sql(f"FROM {quoted(name)}")))
                except Exception as error:  # a broken view hides only itself, whatever is wrong with it
                    fresh[name] = replace(before, problem=str(error))
    shelves.update(shelves.views, fresh, _stamps(definitions, tables, known | fresh) if fresh else stamps)


def _stamps(
    definitions: Mapping[str, str], tables: Mapping[str, Found], views: Mapping[str, Found]
) -> dict[str, str]:
    sound = {name: found.listed for name, found in tables.items() if found.listed and not found.problem}
    shapes = {name: digest(table.columns) for name, table in sound.items()}
    shapes |= {name: shapes.get(name, "") + definition for name, definition in definitions.items()}
    sound |= {name: view.listed for name in definitions if (view := views.get(name)) and view.listed}
    anything = digest(sorted(shapes.items()))  # might mend a broken view
    return {
        name: digest([shapes[other] for other in sorted({name, *behind(name, sound)})])
        if name in views and not views[name].problem
        else anything
        for name in definitions
    }


def _provided(project: Project, shelves: Shelves, models: str) -> dict[str, Listed]:
    """The views of the vault and its like, without their columns."""
    if shelves.notes.get("models") != models:
        views = {}
        for provider in providers():
            with suppress(ReservoirError):  # a mistake in a model hides only its own views
                for name, (file, text, reads) in provider.outlines(project).items():
                    views[name] = Listed(name=name, kind="view", writer=file, description=text, reads=reads)
        shelves.update(shelves.provided, views, dict.fromkeys(views, ""))
        shelves.notes.put("models", models)
    return shelves.provided.all()


def _of_file(name: str, path: Path) -> Listed:
    sql = view_sql(path)
    reads = named_in(sql) or outline(Word(sql)).names
    comment = takewhile(lambda line: line.startswith("--"), sql.lstrip().splitlines())
    text = " ".join(line.lstrip("-").strip() for line in comment).strip()
    return Listed(
        name=name, kind="view", writer=f"views/{path.name}", description=text, reads=tuple(sorted(reads))
    )


def _next(before: Found, listed: Listed) -> Found:
    history = before.history
    if changes := schema_changes(before.listed.types if before.listed else {}, listed.types):
        history += (SchemaVersion(len(history) + 1, changes, datetime.now(UTC)),)
    return Found(listed=listed, history=history)
