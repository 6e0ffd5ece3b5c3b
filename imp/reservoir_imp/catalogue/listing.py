"""Puts together what the lake, the views, the registry, jobs and the settings say of each name."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from reservoir.naming import CURRENT, REJECTS, table_of, table_settings, topic_of
from reservoir.settings import Settings
from reservoir.views import AS_OF
from reservoir_imp.catalogue.model import Field, Found, Listed
from reservoir_imp.catalogue.shelves import Shelves, Topic
from reservoir_imp.model import Entry

_ENVELOPE = {"before", "after", "source", "op"}


def publish(shelves: Shelves, settings: Settings, stamp: str) -> None:
    """Store what has changed of the listing and of the tables' entries, together with its stamp."""
    found = {**shelves.tables.all(), **shelves.views.all()}
    listed, before = _listing(shelves, found, settings), shelves.listed.all()
    changed, gone = (
        [each for name, each in listed.items() if before.get(name) != each],
        before.keys() - listed,
    )
    with shelves.entries.writing():
        for each in changed:
            shelves.listed.put(each.name, each)
        shelves.listed.remove(gone)
        shelves.entries.put(map(_entry, changed))
        shelves.entries.remove(f"table:{name}" for name in gone)
        shelves.notes.put("broken", "yes" if any(each.problem for each in found.values()) else "no")
        shelves.notes.put("stamp", stamp)


def _listing(shelves: Shelves, found: Mapping[str, Found], settings: Settings) -> dict[str, Listed]:
    listed = {name: each.listed for name, each in found.items() if each.listed and not each.problem}
    topics, jobs = shelves.topics.all(), shelves.jobs.all().values()
    for name, topic in _unstored(topics, found, settings).items():
        listed[name] = replace(
            topic.announced or Listed(name="", kind="topic", writer=f"topic {topic.name}"), name=name
        )
    of_jobs = {(f"job {job.job}", table): text for job in jobs for table, text in job.descriptions.items()}
    for name, each in listed.items():
        told = _documented(each, topics[each.topic]) if each.topic in topics else each
        description = table_settings(settings, name).description or of_jobs.get((each.writer, name))
        reads = tuple(sorted({known for label in each.reads if (known := meant(label, listed))}))
        listed[name] = replace(told, description=description or told.description, reads=reads)
    for name, each in listed.items():
        if each.reads:
            times = (listed[other].updated for other in behind(name, listed))
            listed[name] = replace(each, updated=max(filter(None, times), default=None))
    return listed


def _unstored(
    topics: Mapping[str, Topic], found: Mapping[str, Found], settings: Settings
) -> dict[str, Topic]:
    """By the name under which a query reads each."""
    names = {table_of(settings, topic) for topic in topics}
    free = names - {name for name, each in found.items() if each.listed or each.problem}
    return {name: topics[topic] for name in free if (topic := topic_of(settings, name, topics))}


def meant(label: str, names: Collection[str]) -> str | None:
    """The catalogue's name for one that SQL uses: `orders_current` is a way to read `orders`."""
    stems = (label.removesuffix(suffix) for suffix in ("", CURRENT, REJECTS, AS_OF))
    return next((stem for stem in stems if stem in names), None)


def behind(name: str, listed: Mapping[str, Listed]) -> set[str]:
    """All that a view reads, at any depth."""
    found, pending = set[str](), [name]
    while pending:
        more = {known for label in listed[pending.pop()].reads if (known := meant(label, listed))} - found
        found |= more
        pending += more
    return found


def _documented(listed: Listed, topic: Topic) -> Listed:
    def with_docs(fields: tuple[Field, ...]) -> tuple[Field, ...]:
        return tuple(replace(field, description=topic.docs.get(field.name, "")) for field in fields)

    return replace(
        listed,
        description=topic.description,
        columns=with_docs(listed.columns),
        nested=with_docs(listed.nested),
    )


def telling_fields(listed: Listed) -> tuple[Field, ...]:
    """Those by which people know a table. Of captured changes, they are the source table's own."""
    if listed.nested and {field.name for field in listed.columns} >= _ENVELOPE:
        inside = (field for field in listed.nested if field.name.startswith("after."))
        return tuple(replace(field, name=field.name.removeprefix("after.")) for field in inside)
    return (*listed.columns, *listed.nested)


def described(listed: Listed) -> str:
    """All that is written about a table and its columns."""
    parts = [listed.description, *(field.description for field in telling_fields(listed))]
    return "\n\n".join(filter(None, parts))


def _entry(listed: Listed) -> Entry:
    return Entry(
        id=f"table:{listed.name}",
        kind="table",
        title=listed.name,
        guard=None,
        text=described(listed),
        columns=tuple(field.name for field in telling_fields(listed)),
        date=listed.updated,
        summary=listed.description,
    )
