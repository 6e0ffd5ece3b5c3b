"""Which topics are stored, and in which tables."""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from reservoir.settings import Settings, TableSettings

REJECTS = "__rejects"
CURRENT = "_current"
_NOT_DATA = re.compile(
    r"^_|^connect-(configs|offsets|status)$|(^|[._-])(dlq|dlt|dead[._-]?letters?)([._-]|$)"
    r"|\.faust\..*-(changelog|repartition|__leader)$",
    re.IGNORECASE,
)


def is_table_name(name: str) -> bool:
    return re.fullmatch(r"[a-z0-9_]{1,255}", name) is not None


def plain_name(text: str) -> str:
    return re.sub(r"[^a-z0-9]", "_", text.lower())


def table_of(settings: Settings, topic: str) -> str:
    return next((name for name, table in settings.tables.items() if table.topic == topic), plain_name(topic))


def table_settings(settings: Settings, table: str) -> TableSettings:
    return settings.tables.get(table, TableSettings())


def may_persist(settings: Settings) -> bool:
    """False if no topic can be stored, whichever the cluster has."""
    return bool(settings.owns_cluster or settings.persist.topics or settings.tables)


def persisted_topics(settings: Settings, topics: Iterable[str]) -> list[str]:
    """Those of a cluster's topics that the settings ask for. A pattern matches data topics only."""
    patterns = settings.persist.topics
    if patterns is None:
        patterns = ["*"] if settings.owns_cluster else []
    named = {*patterns, *(table.topic for table in settings.tables.values())}
    return [
        topic
        for topic in topics
        if topic in named
        or (not _NOT_DATA.search(topic) and any(fnmatchcase(topic, pattern) for pattern in patterns))
    ]


def topic_of(settings: Settings, table: str, topics: Collection[str]) -> str | None:
    """The topic with the best claim to a table that does not exist yet."""
    if named := table_settings(settings, table).topic:
        return named if named in topics else None
    claims = [topic for topic in topics if table_of(settings, topic) == table]
    claims = persisted_topics(settings, claims) or [topic for topic in claims if not topic.startswith("_")]
    return min(claims, key=lambda topic: (topic != table, topic), default=None)


def topic_fault(topic: str) -> str | None:
    if re.fullmatch(
        r"(?!_[^_]|_$|__consumer_offsets$|__transaction_state$|\.\.?$)[A-Za-z0-9._-]{1,249}", topic
    ):
        return None
    return (
        f"{topic!r} cannot name a topic. Use up to 249 ASCII letters, digits, `.`, `_` and `-`; "
        "a leading `_` is for internal topics."
    )
