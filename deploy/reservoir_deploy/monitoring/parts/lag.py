"""How far each table is behind its topic, and how long Kafka will keep what it lacks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from reservoir.kafka.cluster import Cluster, Topic
from reservoir.naming import may_persist, persisted_topics, table_of, table_settings
from reservoir.persist.marks import position_key, seen_key
from reservoir.persist.resuming import OffsetsExpired
from reservoir.upkeep.retention import Backlog, allowances
from reservoir_deploy.monitoring import metrics as m
from reservoir_deploy.monitoring.look import Look
from reservoir_deploy.monitoring.metrics import Sample
from reservoir_deploy.monitoring.tallies import Tally, read_tallies
from reservoir_deploy.monitoring.waiting import Oldest, Place, oldest_records

_NEVER = float("-inf")


@dataclass(frozen=True)
class Behind:
    """A partition with offsets that its table lacks."""

    number: int
    held: range  # by Kafka
    position: int | None
    moved: float  # when the position last did
    seen: float  # all that the partition held then is stored
    oldest: Oldest | None = None  # not fetched while it only waits for the next commit

    @property
    def unstored(self) -> range:
        return range(max(self.position or 0, self.held.start), self.held.stop)

    @property
    def has_lost(self) -> bool:
        return self.position is not None and self.position < self.held.start

    def arrived(self, is_served: bool) -> float:
        """When its oldest unstored record came. A producer may stamp a record with any time."""
        if not self.oldest:
            return self.seen
        if is_served and (self.position is None or self.oldest.stamp < self.seen):
            return self.oldest.noticed
        return min(self.oldest.noticed, max(self.seen, self.oldest.stamp))


@dataclass(frozen=True)
class Feed:
    """A topic and its table."""

    topic: Topic
    table: str
    tally: Tally
    problem: str  # the persister's with it
    is_served: bool  # by a running persister, which has no such problem
    behind: list[Behind]


def measure(look: Look) -> Iterator[Sample]:
    settings = look.project.settings
    yield m.STALLED_LIMIT(_limit(look))
    if not may_persist(settings):
        return
    cluster = look.project.cluster()
    if not (names := persisted_topics(settings, cluster.topic_names())):
        return
    feeds = list(_feeds(look, cluster, list(cluster.describe_all(names).values())))
    for feed in feeds:
        yield m.LAG(sum(len(one.unstored) for one in feed.behind), feed.table, feed.topic.name)
    feeds = _with_oldest(look, cluster, feeds)
    for feed in feeds:
        yield from _waits(look, feed)
    for feed in feeds:
        yield from _expiry(look, cluster, feed)


def _limit(look: Look) -> float:
    return look.project.settings.monitoring.stalled + look.project.settings.persist.commit_interval


def _usual_wait(look: Look) -> float:
    """Within this a working persister reads a record, and commits it."""
    return 2 * look.project.settings.persist.commit_interval + 15


def _feeds(look: Look, cluster: Cluster, topics: list[Topic]) -> Iterator[Feed]:
    settings = look.project.settings
    places = [(topic.name, number) for topic in topics for number in range(topic.partitions)]
    firsts = cluster.offsets_at(places, "oldest", "the stored topics") if places else {}
    ends = cluster.offsets_at(places, "stable", "the stored topics") if places else {}
    tallies, is_running = look.once(read_tallies), look.running_since("persister") is not None
    for topic in topics:
        table, problem = table_of(settings, topic.name), look.problem("persister", topic.name)
        has_begun = table in tallies.of or table_settings(settings, table).start == "earliest"
        if has_begun and table not in tallies.problems:
            tally = tallies.of.get(table, Tally())
            behind = list(_behind(topic, tally, firsts, ends))
            yield Feed(topic, table, tally, problem, is_running and not problem, behind)


def _behind(
    topic: Topic, tally: Tally, firsts: Mapping[Place, int], ends: Mapping[Place, int]
) -> Iterator[Behind]:
    for number in range(topic.partitions):
        held = range(firsts[topic.name, number], ends[topic.name, number])
        position, moved = tally.marks.get(position_key(topic.id, number), (None, _NEVER))
        seen = tally.marks.get(seen_key(topic.id, number), (_NEVER,))[0] / 1000
        if (one := Behind(number, held, position, moved, seen)).unstored or one.has_lost:
            yield one


def _with_oldest(look: Look, cluster: Cluster, feeds: list[Feed]) -> list[Feed]:
    """Look at what has waited for longer than usual, and drop the partitions in which that is no record."""
    doubtful = {
        (feed.topic.name, one.number): one.unstored.start
        for feed in feeds
        for one in feed.behind
        if one.unstored and not (feed.is_served and look.now - one.seen <= _usual_wait(look))
    }
    found = oldest_records(look, cluster, doubtful, {feed.topic.name: feed.topic.id for feed in feeds})

    def looked_at(feed: Feed) -> Iterator[Behind]:
        for one in feed.behind:
            if (place := (feed.topic.name, one.number)) in found or place not in doubtful or one.has_lost:
                yield replace(one, oldest=found.get(place))

    return [replace(feed, behind=list(looked_at(feed))) for feed in feeds]


def _waits(look: Look, feed: Feed) -> Iterator[Sample]:
    labels = feed.table, feed.topic.name
    yield m.LAG_TIME(_waited(look, feed), *labels)
    yield m.STALLED(_stalled(look, feed), *labels, cause=_cause(feed))


def _waited(look: Look, feed: Feed) -> float:
    arrivals = (one.arrived(feed.is_served) for one in feed.behind if one.unstored)
    return max(0, look.now - min(arrivals, default=look.now))


def _stalled(look: Look, feed: Feed) -> float:
    """The time before the persister began does not count, so a start after a long stop raises no alarm."""
    began = look.running_since("persister") or _NEVER
    since = (max(one.arrived(feed.is_served), one.moved, began) for one in feed.behind if one.unstored)
    return max(0, look.now - min(since, default=look.now))


def _cause(feed: Feed) -> str:
    return feed.problem or ("" if feed.is_served else "The persister is not running.")


def _expiry(look: Look, cluster: Cluster, feed: Feed) -> Iterator[Sample]:
    labels, most = (feed.table, feed.topic.name), look.project.settings.monitoring.expiry
    if lost := next((one for one in feed.behind if one.has_lost), None):
        cause = str(OffsetsExpired(*labels, lost.number, lost.position or 0, lost.held.start))
        times = [(0.0, max(1.0, most))]
    else:
        cause = _cause(feed)
        times = [(kept - used, min(most, kept / 2)) for kept, used in _allowances(look, cluster, feed)]
    if times:
        left, limit = min(times, key=lambda pair: (pair[0] >= pair[1], pair[0]))
        yield m.EXPIRY(max(0, left), *labels, cause=cause)
        yield m.EXPIRY_LIMIT(limit, *labels)
        yield m.CATCHING_UP(_is_catching_up(look, feed), *labels)


def _allowances(look: Look, cluster: Cluster, feed: Feed) -> Iterator[tuple[float, float]]:
    if waiting := [(one.oldest, len(one.unstored)) for one in feed.behind if one.oldest]:
        age = max(0, look.now - min(oldest.stamp for oldest, _ in waiting))
        backlog = Backlog(age, max(oldest.size * count for oldest, count in waiting))
        yield from allowances(cluster.topic_config(feed.topic.name), backlog, max(1, _waited(look, feed)))


def _is_catching_up(look: Look, feed: Feed) -> bool:
    """A new table begins at the oldest record, which Kafka may delete even between its reading and its commit."""
    if not feed.is_served or _stalled(look, feed) > _usual_wait(look):
        return False
    whole = min(one.seen for one in feed.behind)
    since = max(whole, feed.tally.created or look.now, look.running_since("persister") or _NEVER)
    return look.now - since <= _limit(look)
