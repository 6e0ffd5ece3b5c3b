"""A streaming job, divided into flows that run by themselves. What would give a wrong result is refused here."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from reservoir.catalog import name_clash, view_files
from reservoir.errors import suggestion
from reservoir.jobs.model import Job, Step
from reservoir.jobs.sql_text import parameters_in
from reservoir.jobs.step_reader import check_query
from reservoir.jobs.streaming.options import Window, output_topic, read_options, read_window
from reservoir.jobs.streaming.rowwise import require_rowwise
from reservoir.jobs.work import Action, Function, Isolated, Sql
from reservoir.naming import REJECTS, is_table_name, plain_name, table_of, topic_of
from reservoir.project import Project
from reservoir.words import ModelError


class NoTopicYet(ModelError):
    """A name that nothing has. It may be a mistake, or a topic whose writer has yet to start."""


@dataclass(frozen=True)
class Flow:
    """Steps that read one topic, and that pass through one window or none."""

    table: str  # the topic's name in SQL
    topic: str
    steps: tuple[Step, ...]  # those that run on each batch, in order
    window: Window | None = None
    windowed: tuple[Step, ...] = ()  # the step with the window, and those after it
    window_input: str = ""  # the name by which that step reads the stream

    @property
    def name(self) -> str:
        return f"{self.table}.{plain_name(self.windowed[0].name)}" if self.windowed else self.table

    @property
    def late(self) -> str:
        """How the name of its table of late rows ends."""
        return f"{self.windowed[0].name}__late"

    @property
    def outputs(self) -> list[Step]:
        return [step for step in self.windowed or self.steps if step.into or step.topic]


@dataclass(frozen=True)
class _Origin:
    table: str
    window: str | None = None  # the step whose window its rows have passed

    def __str__(self) -> str:
        return f"the windows of step `{self.window}`" if self.window else self.table


def flows_of(project: Project, job: Job, topics: Collection[str]) -> list[Flow]:
    """`topics` are the names of those that exist."""
    for step in job.steps.values():
        _require_streamable(job, step)
    streams = _streams(project, job, topics)
    origins: dict[str, _Origin] = {}
    entrances: dict[str, str] = {}
    for step in job.steps.values():
        inputs = {
            str(name): origin
            for name in step.reads
            if (
                origin := origins.get(name)
                if is_step(job, step, name)
                else name in streams and _Origin(str(name))
            )
        }
        if inputs:
            origins[step.name], entrances[step.name] = _origin(step, inputs), next(iter(inputs))
        elif step.into or step.topic or step.window or isinstance(step.work, Isolated):
            raise _no_stream(project, job, step, topics)
    flows = [_flow(job, origin, streams, origins, entrances) for origin in dict.fromkeys(origins.values())]
    _require_outputs(project, job, flows := [flow for flow in flows if flow.outputs], origins)
    return flows


def is_step(job: Job, reader: Step, name: str) -> bool:
    return name in job.steps and name != reader.name


def _streams(project: Project, job: Job, topics: Collection[str]) -> dict[str, str]:
    """The topics that the job follows, by their names in SQL."""
    named = {name: None for step in job.steps.values() for name in step.reads if not is_step(job, step, name)}
    lookups, found = read_options(job).lookups, {}
    for name in lookups:
        if name not in named:
            raise ModelError(name, f"No step reads `{name}`.{suggestion(name, named) or ' Remove it.'}")
    for name in named:
        if name in job.tables:
            raise ModelError(
                name, f"A streaming job cannot read {name}, which it writes. Read the step that fills it."
            )
        if (
            name in lookups
            or name in view_files(project)
            or name.endswith(REJECTS)
            or not is_table_name(name)
        ):
            continue
        head = project.lake.table(name).snapshot()
        if topic := head.facts.topic if head else topic_of(project.settings, name, topics):
            found[str(name)] = topic
    return found


def _no_stream(project: Project, job: Job, step: Step, topics: Collection[str]) -> ModelError:
    known = sorted(table_of(project.settings, topic) for topic in topics if not topic.startswith("_"))
    named = [name for each in job.steps.values() for name in each.reads if not is_step(job, each, name)]
    for name in filter(is_table_name, named):
        if not (name in known or project.lake.table(name).snapshot() or name_clash(project, name, None)):
            hint = suggestion(name, known) or " Create the topic, or start what writes to it."
            return NoTopicYet(name, f"There is no topic or table named {name}.{hint}")
    return ModelError(
        step.name,
        f"Step `{step.name}` reads no topic, only {', '.join(step.reads) or 'constants'}. Name a topic's "
        "table, not a view of it. For a table that no topic fills, use `when: {changed: TABLE}`.",
    )


def _require_streamable(job: Job, step: Step) -> None:
    if job.engine != "duckdb":
        raise ModelError(step.name, "A streaming job runs on DuckDB. Remove `engine`, and set `workers`.")
    if isinstance(step.work, Action):
        raise ModelError(
            step.name,
            f"A `{step.kind}` step cannot run on a stream. Move it to a job with `when: {{changed: TABLE}}`.",
        )
    if isinstance(step.work, Sql) and parameters_in(step.work.select):
        raise ModelError(step.work.select, "A stream has no period. Give the step a `window`.")
    if step.resources:
        raise ModelError(step.resources[0][0], "A streaming step never ends, so it cannot hold `resources`.")
    if step.topic and (step.mode == "merge" or step.event_time or step.partition):
        raise step.topic.error("`mode: merge`, `event_time` and `partition` are about tables. Remove them.")
    if step.key and not step.topic and step.mode != "merge":
        raise ModelError(step.key[0], "`key` is for a topic, or for a table with `mode: merge`. Add that.")


def _origin(step: Step, inputs: Mapping[str, _Origin]) -> _Origin:
    first, *others = dict.fromkeys(inputs.values())
    if others:
        remedy = (
            "Store one in a table, and read that in another job."
            if first.window or others[0].window
            else f"To read one as a table, write `when: {{streaming: {{lookups: [{others[0]}]}}}}`."
        )
        raise ModelError(
            step.name, f"Step `{step.name}` joins two streams: {first} and {others[0]}. {remedy}"
        )
    if isinstance(step.work, Function) and not (first.window or step.window):
        _require_batchwise(step, step.work, inputs)
    if step.window:
        if first.window or len(inputs) > 1:
            raise step.window.error(
                f"A window takes one stream of rows, but `{step.name}` reads "
                f"{first if first.window else ' and '.join(inputs)}. Write to a topic, and read that in another job."
            )
        return _Origin(first.table, step.name)
    if not first.window:
        _require_rowwise(step, inputs)
    return first


def _require_batchwise(step: Step, work: Function, inputs: Collection[str]) -> None:
    if work.whole or any(name.lower() in inputs for name in work.references):
        raise ModelError(
            step.name,
            f"Step `{step.name}` needs all of its input at once, and a stream never ends. "
            "Give the step a `window`, or run it as a batch job.",
        )


def _require_rowwise(step: Step, inputs: Collection[str]) -> None:
    if isinstance(step.work, Sql):
        require_rowwise(step.work.select, inputs, f"Step `{step.name}`")
    for check in step.checks:
        if check.kind == "unique":
            raise ModelError(
                check.words[0],
                "`unique` cannot be checked a batch at a time. Remove it, and use `mode: merge` or a `window`.",
            )
        if check.kind == "sql":
            sql = check_query(check.words[0], step.name)
            require_rowwise(sql, {*inputs, step.name}, f"A check of step `{step.name}`")


def _flow(
    job: Job,
    origin: _Origin,
    streams: Mapping[str, str],
    origins: Mapping[str, _Origin],
    entrances: Mapping[str, str],
) -> Flow:
    own = tuple(job.steps[name] for name in origins if origins[name] == origin)
    if not own[0].window:
        return Flow(origin.table, streams[origin.table], own)
    needed = {own[0].name}
    for step in reversed(list(job.steps.values())):
        needed |= {each.name for each in job.inputs(step) if step.name in needed}
    before = tuple(job.steps[name] for name in origins if name in needed and name != own[0].name)
    window = read_window(own[0].window)
    return Flow(origin.table, streams[origin.table], before, window, own, entrances[own[0].name])


def _require_outputs(project: Project, job: Job, flows: list[Flow], streamed: Collection[str]) -> None:
    running = {step.name for flow in flows for step in (*flow.steps, *flow.windowed)}
    for step in job.steps.values():
        if not flows or (step.name in streamed and step.name not in running):
            raise ModelError(step.name, f"The rows of `{step.name}` go nowhere. Give a step an `into`.")
    named: dict[str, Flow] = {}
    for flow in flows:
        if flow.window and (other := named.setdefault(plain_name(flow.late), flow)) is not flow:
            first, second = other.windowed[0].name, flow.windowed[0].name
            raise ModelError(
                second, f"`{first}` and `{second}` would share a table of late rows. Rename one."
            )
        for topic in filter(None, map(output_topic, flow.outputs)):
            if topic == flow.topic:
                raise ModelError(topic, f"The job reads topic {topic}, so writing to it would never end.")
            if project.settings.kafka.read_only:
                raise ModelError(
                    topic, f"Cannot write to topic {topic}, since `kafka.read_only` is set. Write to a table."
                )
