"""Faust apps on a project's broker and registry. They are at-least-once: a crash repeats some records."""

import asyncio
import io
import logging
import ssl
import threading
from collections.abc import Mapping
from typing import Any

import fastavro
import faust
from faust.transport.drivers import aiokafka as driver

from reservoir.errors import ReservoirError
from reservoir.kafka.records import FRAME
from reservoir.lake.job_tables import folder_name
from reservoir.project import Project
from reservoir.registry.client import Registry

_STOP_SECONDS = 20


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> Any:
        """Faust reads aborted transactions unless it writes transactions itself."""
        consumer = super()._create_worker_consumer(transport)
        consumer._isolation_level = "read_committed"
        if isinstance(self.app, App):
            consumer._fetch_max_wait_ms = self.app.fetch_wait_ms
        return consumer

    async def seek_to_committed(self) -> Any:
        """While it restores a table, Faust may drop records, and goes back only in partitions with a commit."""
        committed = await super().seek_to_committed()
        logs = self.app.tables.changelog_topics
        fresh = [at for at, offset in committed.items() if (offset or 0) <= 0 and at.topic not in logs]
        if fresh and self.app.conf.consumer_auto_offset_reset == "earliest":
            await self.call_thread(self._ensure_consumer().seek_to_beginning, *fresh)
        return committed


class _Consumer(driver.Consumer):
    def _new_consumer_thread(self) -> Any:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def _commit_offsets(self, offsets: Any, start_new_transaction: bool = True) -> bool:
        """Faust counts the record on which an agent failed as done."""
        has_failed = isinstance(self.app, App) and self.app.failure
        return not has_failed and await super()._commit_offsets(offsets, start_new_transaction)


class _Transport(driver.Transport):
    Consumer = _Consumer


class App(faust.App):
    """An error in an agent stops it, where Faust would pass over the record and go on."""

    project: Project
    given: Mapping[str, Any]  # the settings that its maker chose
    failure: BaseException | None = None
    fetch_wait_ms = 1500  # a partition that has just given records is not asked again for up to this long

    async def on_first_start(self) -> None:
        """A table's changelog needs as many partitions as the topic that fills it, where Faust would give it 8."""
        if "topic_partitions" not in self.given:
            read = {name for agent in self.agents.values() for name in getattr(agent.channel, "topics", ())}
            found = self.project.cluster().describe_all(sorted(read)) if read else {}
            if sizes := [topic.partitions for topic in found.values()]:
                self.conf.topic_partitions = max(sizes)
        await super().on_first_start()

    def _new_transport(self) -> Any:
        return _Transport(self.conf.broker_consumer, self, loop=self.loop)

    async def _on_agent_error(self, agent: Any, error: BaseException) -> None:
        await self.crash(error)

    async def _producer_flush(self, logger: Any) -> None:
        """After a crash it would raise, and leave the app half stopped. No offset is committed then anyway."""
        if not self.failure:
            await super()._producer_flush(logger)

    async def crash(self, reason: BaseException) -> None:
        self.failure = self.failure or reason
        await super().crash(reason)


def make_app(project: Project, name: str, **settings: Any) -> App:
    """An app whose group and own topics begin with `PROJECT.faust.NAME`. `settings` are Faust's, and win."""
    project.cluster().require_writable("run a Faust app, which needs topics of its own")
    config, called = project.kafka_config(), f"{project.name}.faust.{folder_name(name)}"
    ours = {
        "broker": [f"kafka://{server.strip()}" for server in str(config["bootstrap.servers"]).split(",")],
        "broker_credentials": _credentials(config),
        "broker_client_id": project.name,
        "broker_session_timeout": project.settings.persist.session_timeout,
        "broker_heartbeat_interval": min(1, project.settings.persist.session_timeout / 4),
        "datadir": project.state.folder("faust") / folder_name(name),
        "reply_to_prefix": f"{called}-reply-",
        "web_enabled": False,
        "web_bind": "127.0.0.1",
    }
    if project.settings.local_broker:  # it is on loopback, yet each connection would warn of a clear password
        logging.getLogger("aiokafka.conn").setLevel(logging.ERROR)
    app = App(called, **(ours | settings))
    app.project, app.given = project, settings
    return app


async def serve(app: App, stop: threading.Event) -> BaseException | None:
    """Run an app until `stop`, or until it fails, and return its failure."""
    starting = asyncio.ensure_future(app.start())
    while not (stop.is_set() or app.crash_reason or (starting.done() and starting.exception())):
        await asyncio.sleep(0.1)
    failure = app.failure or app.crash_reason or (starting.exception() if starting.done() else None)
    if failure:
        app.conf.stream_wait_empty = False  # no agent is left to empty them
    await asyncio.wait([asyncio.ensure_future(app.stop())], timeout=_STOP_SECONDS)
    return failure


def avro_topic(app: App, name: str, schema: Any = None, **options: Any) -> Any:
    """A topic whose values are dicts. To write to it, give their Avro `schema`. `options` are Faust's."""
    codec = AvroCodec(app.project.registry, f"{name}-value", schema)
    ours: dict[str, Any] = {"key_serializer": "raw", "value_serializer": codec}
    return app.topic(name, **(ours | options))


class AvroCodec(faust.Codec):
    """Confluent's framing. A value is read by the schema that it names, and None is a tombstone."""

    def __init__(self, registry: Registry, subject: str, schema: Any = None) -> None:
        super().__init__(registry=registry, subject=subject, schema=schema)
        self._registry, self._subject, self._schema = registry, subject, schema
        self._readers: dict[bytes, Any] = {}
        self._writer: tuple[bytes, Any] | None = None

    def _loads(self, s: bytes) -> Any:
        if (frame := s[:FRAME]) not in self._readers:
            found = self._registry.schema(int.from_bytes(frame)) if len(frame) == FRAME and not s[0] else None
            if found is None or found.kind != "AVRO":
                raise ReservoirError(
                    f"A value of {self._subject} is not Avro with a schema from the registry."
                )
            self._readers[frame] = fastavro.parse_schema(found.definition)
        return fastavro.schemaless_reader(io.BytesIO(s[FRAME:]), self._readers[frame], None)

    def _dumps(self, s: Any) -> Any:
        if s is None:
            return None
        if self._schema is None:
            raise ReservoirError(f"To write to {self._subject}, give `avro_topic` a schema.")
        if not self._writer:
            schema_id = self._registry.register(self._subject, self._schema)
            self._writer = (schema_id.to_bytes(FRAME), fastavro.parse_schema(self._schema))
        out = io.BytesIO()
        out.write(self._writer[0])
        fastavro.schemaless_writer(out, self._writer[1], s)
        return out.getvalue()


def _credentials(config: Mapping[str, Any]) -> Any:
    protocol = str(config.get("security.protocol", "PLAINTEXT")).upper()
    context = _tls(config) if protocol.endswith("SSL") else None
    if not protocol.startswith("SASL"):
        return context and faust.SSLCredentials(context)
    mechanism = str(config.get("sasl.mechanism", "PLAIN")).upper()
    if not mechanism.startswith(("PLAIN", "SCRAM")):
        raise ReservoirError(f"Faust apps sign in by PLAIN or SCRAM, but [kafka] has {mechanism}.")
    username, password = config.get("sasl.username"), config.get("sasl.password")
    return faust.SASLCredentials(
        username=username, password=password, ssl_context=context, mechanism=mechanism
    )


def _tls(config: Mapping[str, Any]) -> ssl.SSLContext:
    context = ssl.create_default_context(
        cafile=config.get("ssl.ca.location"), cadata=config.get("ssl.ca.pem")
    )
    context.check_hostname = config.get("ssl.endpoint.identification.algorithm") != "none"
    if str(config.get("enable.ssl.certificate.verification")).lower() == "false":
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if certificate := config.get("ssl.certificate.location"):
        context.load_cert_chain(certificate, config.get("ssl.key.location"), config.get("ssl.key.password"))
    return context
