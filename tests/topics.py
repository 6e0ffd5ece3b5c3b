"""A real topic, a stock serializer, and the table that the topic fills."""

import json

from confluent_kafka import Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from reservoir.naming import table_of
from reservoir.persist.catch_up import catch_up
from reservoir.roles import Duty
from support import unique, wait_until

TIME = {"type": "long", "logicalType": "timestamp-millis"}


def record_schema(**fields):
    """A field is given by its type, or by a dict with `type` and more, under the key `field`."""
    listed = [
        {"name": name, **kind["field"]}
        if isinstance(kind, dict) and "field" in kind
        else {"name": name, "type": kind}
        for name, kind in fields.items()
    ]
    return {"type": "record", "name": "Row", "fields": listed}


def field(kind, **more):
    return {"field": {"type": kind, **more}}


def nested(name, /, **fields):
    return {**record_schema(**fields), "name": name}


IDS = record_schema(id="long")


def stock_producer(project, config=None):
    """It logs nothing, or each would report the broker's end as the run finishes."""
    return Producer({**project.kafka_config(), "log_level": 0, **(config or {})})


def stock_registry(url):
    """It is spared the loading of every root certificate, as it speaks plain HTTP."""
    return SchemaRegistryClient({"url": url, "ssl.ca.location": False})


class Feed:
    def __init__(self, project, topic, partitions=1, config=None):
        self.project = project
        self.topic = topic
        self.table = table_of(project.settings, topic)
        self.cluster = project.cluster()
        self.cluster.ensure_topic(topic, partitions, config)
        self.producer = stock_producer(project)
        self.registry = stock_registry(project.registry_url())
        self.registry.set_compatibility(f"{topic}-value", "NONE")
        self._serializers = {}

    def encode(self, value, schema=IDS, part=MessageField.VALUE):
        text = json.dumps(schema)
        if (text, part) not in self._serializers:
            self._serializers[text, part] = AvroSerializer(self.registry, text)
        return self._serializers[text, part](value, SerializationContext(self.topic, part))

    def send(self, *values, schema=IDS, partition=0, producer=None, **more):
        """Dicts are written as Avro; bytes and None go as they are."""
        producer = self.producer if producer is None else producer
        for value in values:
            payload = self.encode(value, schema) if isinstance(value, dict) else value
            producer.produce(self.topic, payload, partition=partition, **more)
        assert producer.flush(30) == 0

    def send_ids(self, ids, **more):
        self.send(*({"id": number} for number in ids), **more)

    def transaction(self):
        producer = stock_producer(self.project, {"transactional.id": unique("producer")})
        producer.init_transactions(30)
        producer.begin_transaction()
        return producer

    def recreate(self, partitions=1):
        self.cluster.admin.delete_topics([self.topic])[self.topic].result()
        wait_until(lambda: self.cluster.describe(self.topic) is None)
        self.cluster.ensure_topic(self.topic, partitions)
        self.producer = stock_producer(self.project)

    def persist(self):
        ends = self.cluster.offsets(self.cluster.describe(self.topic), "stable")
        catch_up(self.project, Duty(), self.topic, ends, lambda count: None)

    def rows(self, sql="select * from {t}", committed=False):
        return self.project.sql(sql.replace("{t}", self.table), committed=committed).to_pylist()

    def values(self, sql, committed=False):
        return [tuple(row.values()) for row in self.rows(sql, committed)]

    def ids(self, committed=False):
        return [row["id"] for row in self.rows("select id from {t} order by id", committed)]

    def stored_ids(self):
        return self.ids(committed=True) if self.head() else []

    def head(self):
        return self.project.lake.table(self.table).snapshot()

    def settled(self, sql):
        """A query's values, which must be the same from the tail as from the files."""
        before = self.values(sql)
        self.persist()
        assert self.values(sql, committed=True) == before
        assert self.values(sql) == before
        return before


def make_feed(make_project, table="", more="", partitions=1, config=None):
    """`table` holds lines for the topic's [tables.T], and `more` further sections."""
    topic = unique("topic")
    return Feed(make_project(f"[tables.{topic}]\n{table}\n{more}"), topic, partitions, config)
