"""The stages as Faust agents: each reads the names of parcels from its own topic, and writes to the next one's."""

import asyncio
import itertools
import logging
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import closing
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.cimpl import NewPartitions

from reservoir.errors import Unavailable
from reservoir.faust_app import App, make_app, serve
from reservoir.kafka.cluster import TIMEOUT, Cluster
from reservoir_imp.stages.parcels import Parcels
from reservoir_imp.stages.pipeline import PASSING, STAGES, Tools, log

_TOPIC_CONFIG = {"cleanup.policy": "delete", "retention.ms": "3600000", "segment.ms": "3600000"}
_STORE = len(STAGES) - 1
_LANES = 4  # the leader could not store and index what more workers analyse


class Agents:
    """Every worker takes a share of each stage but the last, which is the leader's alone."""

    def __init__(self, tools: Tools, parcels: Parcels, is_leader: bool) -> None:
        self._tools, self._parcels, self._is_leader = tools, parcels, is_leader
        self._app: App | None = None
        self.have_failed = False
        self._topics: list[Any] = []
        settings = tools.project.settings
        # A stage's partitions, and so the most workers that can share it.
        self.lanes = max(settings.imp.workers, _LANES if settings.scaling.enabled else 1)
        self._turns = [itertools.cycle(range(self.lanes)) for _ in STAGES]

    def run(self, stop: threading.Event) -> None:
        """Work until `stop`, in this thread."""
        for chatty in ("faust", "mode", "aiokafka", "reservoir.faust_app"):
            logging.getLogger(chatty).setLevel(logging.WARNING)
        with closing(asyncio.new_event_loop()) as loop:
            asyncio.set_event_loop(loop)
            try:
                if failure := loop.run_until_complete(self._serve(self._ensure_topics(), stop)):
                    raise Unavailable(f"The Faust agents stopped: {failure!r}.") from failure
            finally:
                self._app, self.have_failed = None, not stop.is_set()

    @property
    def are_working(self) -> bool:
        app = self._app  # its parts are made on first use, which must not be in this thread
        return app is not None and not (app.rebalancing or app.failure)

    def offer(self, parcel: str) -> None:
        """Hand a parcel to the first stage, from any thread."""
        if app := self._app:
            asyncio.run_coroutine_threadsafe(self._send(parcel, 0), app.loop)

    def _ensure_topics(self) -> list[str]:
        cluster = self._tools.project.cluster()
        names = [cluster.own_topic(f"imp.{stage.__name__}") for stage in STAGES]
        for name in names:
            if cluster.ensure_topic(name, self.lanes, _TOPIC_CONFIG).partitions < self.lanes:
                _grow(cluster, name, self.lanes)
        return names

    async def _serve(self, names: list[str], stop: threading.Event) -> BaseException | None:
        app = make_app(
            self._tools.project,
            "_marketplace",
            topic_allow_declare=False,
            topic_disable_leader=True,
            table_standby_replicas=0,  # so that the group's members may read different topics
            stream_wait_empty=False,  # a parcel's lock keeps two workers apart, so a rebalance need not wait
        )
        app.fetch_wait_ms = 100
        self._topics = [app.topic(name, key_serializer="raw", value_serializer="raw") for name in names]
        for number, stage in enumerate(STAGES[: None if self._is_leader else _STORE]):
            app.agent(self._topics[number], name=stage.__name__)(self._agent(number))

        async def joined(*_: object, **__: object) -> None:
            self._app = app

        app.on_rebalance_complete.connect(joined)
        return await serve(app, stop)

    def _agent(self, stage: int) -> Callable[[Any], Coroutine[Any, Any, None]]:
        async def work(records: AsyncIterator[bytes | None]) -> None:
            async for record in records:
                if not (record and record.isalnum()):
                    continue
                try:
                    has_run = await asyncio.to_thread(
                        self._parcels.advance, self._tools, record.decode(), stage
                    )
                except PASSING as error:  # the leader tries again, and reports it if it lasts
                    log.warning("Could not %s: %s", STAGES[stage].__name__, error)
                    continue
                if has_run and stage < _STORE:
                    await self._send(record.decode(), stage + 1)

        return work

    async def _send(self, parcel: str, stage: int) -> None:
        await self._topics[stage].send(value=parcel.encode(), partition=next(self._turns[stage]))


def _grow(cluster: Cluster, topic: str, partitions: int) -> None:
    with cluster.errors(f"add partitions to topic {topic}"):
        try:
            more = [NewPartitions(topic, partitions)]
            cluster.admin.create_partitions(more, request_timeout=4 * TIMEOUT)[topic].result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.INVALID_PARTITIONS:  # another worker was first
                raise
