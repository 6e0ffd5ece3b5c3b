"""The marks of a job's topics, kept in a compacted topic and written in the same transaction as their records."""

from collections.abc import Callable, Collection, Iterable, Mapping

import msgspec
from confluent_kafka import Producer

from reservoir.kafka.cluster import Cluster, Topic
from reservoir.kafka.compacted import compacted_topic, latest_values
from reservoir.kafka.sending import TRANSACTION_SECONDS, fence
from reservoir.lake.job_tables import folder_name
from reservoir.lake.table import Superseded
from reservoir.versions import HEADERS


class Mark(msgspec.Struct, frozen=True, tag="mark"):
    topic_id: str  # of the output, so that one which is created again is filled again
    key: str


class _Holder(msgspec.Struct, frozen=True, tag="holder"):
    """Says that the producer of this seat may be writing what comes from this partition."""

    flow: str
    partition: int
    seat: int


Key = Mark | _Holder


def store_purpose(job: str) -> str:
    return f"stream.{folder_name(job)}"


def stored(cluster: Cluster, store: Topic, *, settled: bool = True) -> dict[Key, int]:
    """Unless `settled`, the answer is quick, but may lack what follows an open transaction."""
    found = latest_values(cluster, store, "newest" if settled else "stable")
    return {msgspec.json.decode(key, type=Key): int(value) for key, value in found.items()}


class Claim:
    """The sole right to write to topics what comes from some partitions. Making one fences all rivals.

    A worker's seat is its first partition, and names its transactional id. For rivals in other seats:
    1. Each worker announces the partitions that it holds, and then reads those announced.
    2. So of two that hold one partition, at least one sees the other, and fences its seat.
    3. It then withdraws the other's announcement, and goes on only if nobody has withdrawn its own.
    """

    def __init__(self, cluster: Cluster, job: str, flow: str, partitions: Collection[int]) -> None:
        self._cluster, self._job, self._flow = cluster, job, flow
        self.store = compacted_topic(cluster, store_purpose(job), "the job's")
        self._own = {_Holder(flow, number, min(partitions)) for number in partitions}
        self._producer = self._fence(min(partitions))
        self._seat, self._partitions = min(partitions), partitions
        # A dead rival's open transaction would hold up the read of step 1 until it timed out.
        self._fence_rivals(stored(cluster, self.store, settled=False))
        self.commit(dict.fromkeys(self._own, 1))
        if rivals := self._fence_rivals(found := stored(cluster, self.store)):
            self.commit(dict.fromkeys(rivals))
            found = stored(cluster, self.store)
        if not self._own <= found.keys():
            raise Superseded(f"Another worker of job {job} has taken over.")
        self.found = found  # only this claim can change the marks of its partitions from now on

    def commit(
        self, changes: Mapping[Key, int | None], produce: Callable[[Producer], None] = lambda producer: None
    ) -> None:
        """One transaction. After an error it may have landed all the same: close this, and claim again."""
        with self._cluster.errors(f"commit the rows of job {self._job}"):
            self._producer.begin_transaction()
            produce(self._producer)
            for key, value in changes.items():
                written = None if value is None else str(value)
                self._producer.produce(self.store.name, written, msgspec.json.encode(key), headers=HEADERS)
            self._producer.commit_transaction(TRANSACTION_SECONDS)

    def release(self) -> None:
        """Spare the next holder from fencing this seat, in which we may go on with other partitions."""
        self.commit(dict.fromkeys(self._own))

    def close(self) -> None:
        """Drop what is not committed, without waiting for a broker that may be gone."""
        self._producer.purge(blocking=False)

    def _fence_rivals(self, found: Iterable[Key]) -> list[_Holder]:
        holders = (key for key in found if isinstance(key, _Holder) and key.flow == self._flow)
        rivals = [key for key in holders if key.partition in self._partitions and key.seat != self._seat]
        for seat in {rival.seat for rival in rivals}:
            self._fence(seat)
        return rivals

    def _fence(self, seat: int) -> Producer:
        return fence(
            self._cluster, f"{store_purpose(self._job)}.{self._flow}.{seat}", f"start job {self._job}"
        )
