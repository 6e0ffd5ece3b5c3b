"""Reads the first rows of a table, or of the source that will fill it."""

import re

import duckdb
import pyarrow as pa

from reservoir.access.principal import Principal
from reservoir.errors import ReservoirError
from reservoir.jobs.kinds.load import step_inputs
from reservoir.lake.columns import SYSTEM_NAMES
from reservoir.project import Project, at_home
from reservoir.query.engine import run_query
from reservoir.query.sql import name as quoted
from reservoir_planner.intents.detection import Sample
from reservoir_planner.intents.request import Request

ROWS = 5000
_PASSWORD = re.compile(r"(?i)://[^/@:]*:(?!\$\{)[^/]*@|(password|pwd|secret|token|api.?key)\w*=(?!\$\{)")


def table_samples(project: Project, table: str, principal: Principal) -> list[Sample]:
    with run_query(project, f"SELECT * FROM {quoted(table)} LIMIT {ROWS}", principal) as result:
        return _samples(result.relation)


def source_keys(project: Project, request: Request) -> tuple[str, dict[str, str]]:
    """The source and its options as a job file holds them. A path inside the project starts at its folder."""
    source, options = request.source or "", dict(request.source_options)
    if any(map(_PASSWORD.search, [source, *(f"{key}={value}" for key, value in options.items())])):
        raise ReservoirError(
            "The source holds a password, which would be written into the job file. "
            "Put it in an environment variable, and write `${env:NAME}` in its place, in single quotes."
        )
    if "://" in source or "${" in source or source.startswith("jdbc:"):
        return source, options
    path = at_home(source)
    path = (path if path.exists() or not (project.root / path).exists() else project.root / path).resolve()
    return str(path.relative_to(project.root) if path.is_relative_to(project.root) else path), options


def source_samples(project: Project, request: Request) -> list[Sample]:
    source, options = source_keys(project, request)
    inputs = step_inputs(project, source, request.table, options)
    found: dict[str, Sample] = {}
    for one in inputs[:20]:
        if (batch := next(one.batches(pa.schema([])), None)) is not None:
            with duckdb.connect() as database:
                for sample in _samples(database.from_arrow(batch.slice(0, ROWS))):
                    if sample.name not in found or not found[sample.name].values:
                        found[sample.name] = sample
    if not found:
        raise ReservoirError(f"{source} has no rows yet, so its columns are unknown. Plan once it has some.")
    return list(found.values())


def _samples(relation: duckdb.DuckDBPyRelation) -> list[Sample]:
    own = {
        name: str(kind)
        for name, kind in zip(relation.columns, relation.types, strict=True)
        if name not in SYSTEM_NAMES
    }
    if not own:
        return []
    texts = relation.project(", ".join(f"nullif(trim({quoted(name)}::VARCHAR), '')" for name in own))
    return [
        Sample(name, kind, values.drop_null().to_pylist())
        for (name, kind), values in zip(own.items(), texts.to_arrow_table().columns, strict=True)
    ]
