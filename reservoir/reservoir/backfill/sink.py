"""History from the folder of a Confluent HDFS or S3 sink, whose file names tell the records' positions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count

import pyarrow as pa
from msgspec.structs import replace

from reservoir.backfill.filling import Backfilled, Filling, OnRows, find_topic
from reservoir.backfill.partition import Joint, Partition, holes
from reservoir.backfill.stretches import Piece, SinkFile, SinkFolder, stretches
from reservoir.errors import ReservoirError
from reservoir.kafka.cluster import Cluster, Topic
from reservoir.kafka.records import to_arrow
from reservoir.kafka.scan import scan
from reservoir.lake.deletions import RANGES, read_ranges, write_ranges
from reservoir.lake.facts import Facts
from reservoir.lake.table import Superseded
from reservoir.lineage import Node
from reservoir.naming import REJECTS
from reservoir.persist.decoding import TopicDecoder
from reservoir.persist.marks import floor_key, floors, partitions_key, position_key
from reservoir.persist.resuming import OffsetsExpired
from reservoir.persist.target import store_rejects
from reservoir.project import Project
from reservoir.upkeep.removal import workspace
from reservoir.upkeep.trimming import is_compacted
from reservoir.upkeep.verdict import span

_FILES = "reservoir/backfill/files"  # names a file with the range of each of the sink's that was loaded
_AS_PLAIN = "To add the rows as history without positions, add --ignore-offsets. Nothing was loaded."
_NAMED = 5
_SAMPLE = 1000


def own_files(folder: SinkFolder, topic: str) -> tuple[list[SinkFile], list[str]]:
    """The files of one topic in order of their offsets, and notes on the others."""
    files = sorted(
        (file for file in folder.files if file.topic == topic), key=lambda file: (file.first, file.name)
    )
    foreign = sorted({file.topic for file in folder.files} - {topic})
    if not files:
        raise ReservoirError(
            f"{folder.name} holds files of topic {_some(foreign)}, and none of {topic}, which fills this table. "
            "Name that topic's folder, or the other topic's table. Nothing was loaded."
        )
    notes = [f"Left out the files of topic {_some(foreign)}."] * bool(foreign)
    unread = f"Left out {_some(folder.others)}: empty, or not named like a sink's file of records."
    return files, notes + [unread] * bool(folder.others)


def backfill_sink(
    project: Project, folder: SinkFolder, table: str, on_rows: OnRows = lambda count: None
) -> Backfilled:
    """Store the records that the table lacks up to the files' end, and move its positions there, in one commit.

    A running persister may move the positions first. It is then left to read on, and we fill in behind it.
    """
    for attempt in count():
        topic_name, topic = find_topic(project, table)
        cluster = project.cluster()  # positions mean nothing without it
        files, notes = own_files(folder, topic_name)
        if topic is None:
            raise ReservoirError(
                f"Kafka has no topic {topic_name}, whose offsets the files' names tell. {_AS_PLAIN}"
            )
        with suppress(Superseded), workspace(project, table) as database:
            filling = Filling(project, table, topic_name, topic, on_rows)
            filling.result.notes += notes
            facts = filling.before.facts if filling.before else Facts("")
            if facts.with_topic_id(topic.id).topic_ids != (topic.id,):
                raise ReservoirError(
                    f"Topic {topic_name} was deleted and created again since table {table} began, so the offsets "
                    f"in the files' names could be of either. {_AS_PLAIN}"
                )
            decoder = TopicDecoder(project, topic_name, table, facts.encoding)
            compacted = is_compacted(cluster.topic_config(topic_name))
            keyed, has_holes = (True, True) if compacted else _sampled(cluster, topic)
            joint = Joint(project, cluster, topic, decoder, database, filling, compacted, keyed, has_holes)
            _Handover(joint, leads=not attempt).run(folder.name, files)
            break
    return filling.result


def _sampled(cluster: Cluster, topic: Topic) -> tuple[bool, bool]:
    """By its last records: whether the topic has keys, and whether it may have offsets without a value."""
    oldest, ends = cluster.offsets(topic, "oldest"), cluster.offsets(topic, "stable")
    spans = {number: range(oldest[number], end)[-_SAMPLE:] for number, end in ends.items()}
    batches = list(map(to_arrow, scan(cluster, topic.name, spans)))
    keys, values = (sum(len(each) - each[part].null_count for each in batches) for part in ("_key", "value"))
    return keys > 0, not 0 < values == sum(map(len, spans.values()))


class _Handover:
    def __init__(self, joint: Joint, leads: bool) -> None:
        self._joint, self._filling, self._leads = joint, joint.filling, leads
        self._oldest, self._ends = (joint.cluster.offsets(joint.topic, end) for end in ("oldest", "stable"))
        before, number = self._filling.before, self._filling.mark(_FILES)
        self._floors = floors(before, joint.topic.id)
        earlier = read_ranges(before.folder, number) if before and number else ()
        self._loaded = [row for batch in earlier for row in batch.to_pylist()]
        self._known = len(self._loaded)
        self._expect: dict[str, int | None] = {}
        self._marks: dict[str, int] = {}
        self._covered: dict[int, list[range]] = {}

    def run(self, source: str, files: Sequence[SinkFile]) -> None:
        joint, filling, topic = self._joint, self._filling, self._joint.topic
        by_partition = defaultdict(list)
        for file in files:
            self._require_held(file, file.first + 1 if file.last is None else file.last + 1)
            by_partition[file.partition].append(file)
        for number in sorted(by_partition):
            self._fill(number, by_partition[number])
        if joint.cluster.describe(topic.name) != topic:
            raise Superseded(f"Topic {topic.name} changed meanwhile.")
        if self._marks or filling.result.rows or len(self._loaded) > self._known:
            filling.encoding = joint.decoder.encoding
            head = filling.stage()
            if joint.rejects:
                store_rejects(
                    joint.project.lake.table(head.name + REJECTS), joint.rejects, topic.id, (topic.id,)
                )
            ranges = pa.Table.from_pylist(self._loaded, RANGES).to_batches()
            marks = {_FILES: write_ranges(head.folder, ranges), partitions_key(topic.id): topic.partitions}
            filling.commit(head, self._expect, self._marks | marks, [Node("file", source)])
        if (before := filling.before) and before.facts.gaps:
            joint.project.lake.table(before.name).amend(before.facts, self._without_filled_gaps)

    def _fill(self, number: int, files: list[SinkFile]) -> None:
        filling, topic = self._filling, self._joint.topic
        position, floor = filling.mark(key := position_key(topic.id, number)), self._floors.get(number, 0)
        held, first = range(self._oldest[number], self._ends[number]), files[0].first
        yields = not self._leads and position is not None and position >= held.start
        loaded = defaultdict(set)
        for row in self._loaded:
            if row["_partition"] == number:
                loaded[row["start"]].add(row["stop"])
        partition = Partition(self._joint, number, held, position, floor)
        pieces = (Piece(file, filling.converter, loaded) for file in files)
        stop = partition.fill(stretches(pieces), first, (position or 0) if yields else held.stop)
        self._require_held(files[-1], partition.covered[-1].stop)
        if position is None or (stop > position and not yields):
            self._expect[key], self._marks[key] = position, stop
        if first < floor:
            self._marks[floor_key(topic.id, number)] = first
        self._loaded += [
            dict(zip(RANGES.names, (0, number, at.start, at.stop), strict=True)) for at in partition.loaded
        ]
        self._covered[number] = [] if partition.doubtful else partition.covered
        filling.result.positions[number] = reached = self._marks.get(key, position or 0)
        before = min(first, position) if position is not None else first
        filling.result.notes += self._notes(number, partition, range(before, min(reached, held.start)))
        if reached < held.start:
            lost = OffsetsExpired(filling.result.table, topic.name, number, reached, held.start)
            filling.result.notes.append(
                f"The files end too early: load the sink's later ones. Otherwise: {lost}"
            )

    def _notes(self, number: int, partition: Partition, gone: range) -> Iterable[str]:
        """`gone` has the offsets that only files can give."""
        place = f"{self._joint.topic.name}[{number}]"
        if unfilled := partition.unfilled(holes(partition.covered, gone)):
            yield (
                f"No file has offsets {_spans(unfilled)} of {place}, and Kafka has deleted them. They were markers "
                "of transactions, tombstones or compacted records, or a file is missing: restore it and load again."
            )
        if partition.estimated:
            yield (
                f"The files with offsets {_spans(partition.estimated)} of {place} do not tell each row's offset. "
                "All their rows are stored, but `_offset` is an estimate there."
            )
        if partition.doubtful:
            yield (
                f"Left out {_some(partition.doubtful)}: the rows' offsets are not known, and their values do not "
                "tell which are stored already or were deleted. --ignore-offsets adds such a file whole."
            )

    def _require_held(self, file: SinkFile, stop: int) -> None:
        topic: Topic = self._joint.topic
        if file.partition >= topic.partitions:
            fault = f"topic {topic.name} has no partition {file.partition}"
        elif stop > (end := self._ends[file.partition]):
            fault = f"it reaches offset {stop - 1}, but {topic.name}[{file.partition}] ends before {end}"
        else:
            return
        raise ReservoirError(f"{file.name} is from another cluster or an earlier topic: {fault}. {_AS_PLAIN}")

    def _without_filled_gaps(self, facts: Facts) -> Facts:
        gaps = [
            replace(gap, start=rest.start, stop=rest.stop)
            for gap in facts.gaps
            for rest in holes(self._covered.get(gap.partition, []), range(gap.start, gap.stop))
        ]
        return replace(facts, gaps=tuple(gaps))


def _spans(spans: Sequence[range]) -> str:
    return _some([span(each.start, each.stop) for each in spans])


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)
