"""Kafka records become a table's rows and rejects, in the same way for the persister and for queries."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from reservoir.erasure.excluding import Exclusion
from reservoir.errors import ReservoirError
from reservoir.kafka.records import ABSENT, FRAME, UNFRAMED, schema_ids, to_arrow
from reservoir.kafka.scan import scan
from reservoir.lake.columns import KEY_FIELDS, NO_SCHEMA, Columns
from reservoir.lake.facts import Encoding
from reservoir.lake.periods import Numbers
from reservoir.lake.rejects import REJECT_FIELDS
from reservoir.lake.rows import Rows
from reservoir.lake.types import describe
from reservoir.naming import table_settings
from reservoir.project import Project
from reservoir.registry.readers import Reader, open_reader

if TYPE_CHECKING:
    from reservoir.plain_json.decode import JsonDecoder

_SAMPLE = 100
# "avro" stands for Confluent's framing, in which each record's schema says what follows.
_ENCODINGS: dict[str | None, Encoding] = {
    "json": "json",
    "avro": "avro",
    "protobuf": "avro",
    "json_schema": "avro",
}


@dataclass
class Decoded:
    rows: list[Rows] = field(default_factory=list)
    rejects: list[Rows] = field(default_factory=list)

    def extend(self, more: "Decoded") -> None:
        self.rows += more.rows
        self.rejects += more.rejects

    @property
    def nbytes(self) -> int:
        return sum(rows.nbytes for rows in (*self.rows, *self.rejects))


class TopicDecoder:
    def __init__(self, project: Project, topic: str, table: str, stored: Encoding | None) -> None:
        """`stored` is the encoding that the table has settled on, if it has."""
        self._project = project
        self._topic = topic
        self._table = table
        self._settings = table_settings(project.settings, table)
        self._readers: dict[tuple[int, bool], Reader] = {}
        self._described: dict[int, tuple[pa.Schema, Columns]] = {}  # the last shape of each schema's rows
        self._keyed = False
        self._exclusion = Exclusion(project, table)
        self._learnt: set[int] = set()  # the schemas whose names the exclusion knows
        self.encoding = _ENCODINGS.get(self._settings.format, stored)

    def decode(self, records: pa.RecordBatch) -> Decoded:
        """Every record becomes one row or one reject. Raises if the fault is not the records' own."""
        ids = schema_ids(records["value"])
        self.encoding = self.encoding or self._detect(records, ids)
        decoded = Decoded()
        for schema_id, group in _groups(records, ids):
            if schema_id == ABSENT:
                self._keep(decoded, group, (), [], schema_id)
            elif schema_id == UNFRAMED and self.encoding == "json":
                values = self._json.decode(group["value"])
                self._add(decoded, group, values.groups, values.errors, schema_id)
            elif isinstance(reader := self._reader(schema_id), str):
                _reject(decoded, group, dict.fromkeys(range(len(group)), reader))
            else:
                self._add(decoded, group, *reader.decode(group["value"], skip=FRAME), schema_id)
        return self._without_excluded(decoded) if self._exclusion else decoded

    def announced_fields(self) -> Columns:
        """The fields of the topic's newest registered schema, which need not have been used yet."""
        return self._exclusion.fields(self._announced())

    def _without_excluded(self, decoded: Decoded) -> Decoded:
        exclusion = self._exclusion
        if decoded.rows and not exclusion.is_proven:
            announced = () if self.encoding == "json" else self._announced()
            exclusion.prove([announced, *(rows.fields for rows in decoded.rows)])
        return Decoded([*map(exclusion.rows, decoded.rows)], [*map(exclusion.rejects, decoded.rejects)])

    def _announced(self) -> Columns:
        latest = self._project.registry.latest(f"{self._topic}-value")
        if latest is None or isinstance(reader := self._reader(latest.id), str):
            return ()
        return self._fields(reader.announced(), latest.id)

    def _add(
        self,
        decoded: Decoded,
        records: pa.RecordBatch,
        groups: list[tuple[Numbers, pa.RecordBatch]],
        errors: Mapping[int, str],
        schema_id: int,
    ) -> None:
        _reject(decoded, records, errors)
        for indices, rows in groups:
            group = records if len(indices) == len(records) else records.take(indices)
            self._keep(decoded, group, self._fields(rows.schema, schema_id), rows.columns, schema_id)

    def _fields(self, schema: pa.Schema, schema_id: int) -> Columns:
        known = self._described.get(schema_id)
        if not known or not known[0].equals(schema, check_metadata=True):
            fields = _value_fields(schema, NO_SCHEMA if schema_id == UNFRAMED else schema_id)
            if self._exclusion and schema_id != UNFRAMED and schema_id not in self._learnt:
                self._learn_names(schema_id, fields)
            known = self._described[schema_id] = schema, fields
        return known[1]

    def _learn_names(self, schema_id: int, fields: Columns) -> None:
        """Only another version of the schema may tell that a field is an excluded one."""
        registry, subject, versions = self._project.registry, f"{self._topic}-value", {}
        for each in registry.versions(subject).values() if registry.latest(subject) else ():
            with suppress(ReservoirError):  # a schema that cannot be read gives no rows
                versions[each.id] = _value_fields(
                    open_reader(each, self._settings.columns).announced(), each.id
                )
        self._exclusion.learn([*versions.values(), fields])
        self._learnt |= {*versions, schema_id}

    def _keep(
        self,
        decoded: Decoded,
        records: pa.RecordBatch,
        fields: Columns,
        values: list[pa.Array],
        schema_id: int,
    ) -> None:
        for chosen, key in self._keys(records["_key"]):
            group, columns = records, values
            if chosen is not None:
                group, columns = records.take(chosen), [column.take(chosen) for column in values]
            if key is None:
                _convert(decoded, group, fields, columns, schema_id)
            else:
                with_key = (*fields, *describe([pa.field(KEY_FIELDS, key.type)]))
                _convert(decoded, group, with_key, [*columns, key], schema_id)

    def _keys(self, keys: pa.Array) -> Iterator[tuple[Numbers | None, "pa.Array | None"]]:
        """Split records by their key's schema: which records (None for all), and their decoded keys."""
        ids = schema_ids(keys)
        # A plain number, in binary, can look like a frame. The subject tells the two apart.
        if not self._keyed and (ids > 0).any():
            self._keyed = self._project.registry.latest(f"{self._topic}-key") is not None
        if not self._keyed:
            yield None, None
            return
        plain = np.ones(len(keys), bool)
        for schema_id in np.unique(ids[ids > 0]).tolist():
            if not isinstance(reader := self._reader(schema_id, for_keys=True), str):
                framed = np.flatnonzero(ids == schema_id)
                for indices, rows in reader.decode(keys.take(framed), skip=FRAME).groups:
                    plain[framed[indices]] = False
                    yield None if len(indices) == len(keys) else framed[indices], rows.to_struct_array()
        if plain.any():
            yield np.flatnonzero(plain), None

    def _reader(self, schema_id: int, for_keys: bool = False) -> Reader | str:
        """How to read values of one schema, or the reason why they cannot be read."""
        if reader := self._readers.get((schema_id, for_keys)):
            return reader
        if schema_id == UNFRAMED:
            return (
                "not Avro, Protobuf or JSON Schema: the value does not start with a zero byte and a schema id"
            )
        if (schema := self._project.registry.schema(schema_id)) is None:
            return f"the registry has no schema with id {schema_id}"
        reader = open_reader(schema, {} if for_keys else self._settings.columns, for_keys)
        return self._readers.setdefault((schema_id, for_keys), reader)

    @cached_property
    def _json(self) -> "JsonDecoder":
        from reservoir.plain_json.decode import JsonDecoder

        return JsonDecoder(self._settings.columns)

    def _detect(self, records: pa.RecordBatch, ids: Numbers) -> Encoding | None:
        """Tell a topic with some bad records from one in another format. None while it has no values."""
        if (ids == ABSENT).all():
            return None
        if self._has_schemas(ids):
            return "avro"
        from reservoir.plain_json.decode import is_json_object

        values = pa.concat_arrays([each["value"] for each in (*self.sample(), records.slice(0, _SAMPLE))])
        if self._has_schemas(schema_ids(values)):
            return "avro"
        if any(map(is_json_object, values.drop_null().to_pylist())):
            return "json"
        raise self._unreadable(
            "its first and last records are neither JSON objects nor framed with a schema from our registry"
        )

    def _has_schemas(self, ids: Numbers) -> bool:
        found = np.unique(ids[ids >= 0])[:_SAMPLE].tolist()
        return any(not isinstance(self._reader(schema_id), str) for schema_id in found)

    def sample(self) -> Iterator[pa.RecordBatch]:
        """Some of the first and the last records of each partition."""
        cluster = self._project.cluster()
        if topic := cluster.describe(self._topic):
            oldest, ends = cluster.offsets(topic, "oldest"), cluster.offsets(topic, "stable")
            for part in (slice(_SAMPLE), slice(-_SAMPLE, None)):
                spans = {number: range(oldest[number], end)[part] for number, end in ends.items()}
                yield from map(to_arrow, scan(cluster, topic.name, spans))

    def _unreadable(self, why: str) -> ReservoirError:
        return ReservoirError(
            f"Cannot read topic {self._topic}: {why}. Reservoir reads Avro, Protobuf, JSON Schema and "
            "plain JSON. Check [registry], or leave the topic out of `persist.topics`. To store such records as "
            f'rejects and go on, set `format = "avro"` under [tables.{self._table}].'
        )


def _value_fields(schema: pa.Schema, schema_id: int) -> Columns:
    renamed = (
        field.with_name(f"{KEY_FIELDS}__field") if field.name == KEY_FIELDS else field for field in schema
    )
    return describe(renamed, schema_id)


def _groups(records: pa.RecordBatch, ids: Numbers) -> Iterator[tuple[int, pa.RecordBatch]]:
    if (ids == ids[0]).all():
        yield int(ids[0]), records
        return
    order = np.argsort(ids, kind="stable")
    for chosen in np.split(order, np.flatnonzero(np.diff(ids[order])) + 1):
        yield int(ids[chosen[0]]), records.take(chosen)


def _convert(
    decoded: Decoded, records: pa.RecordBatch, fields: Columns, values: list[pa.Array], schema_id: int
) -> None:
    """Add rows in stored types. Halving finds the records with a value that no stored type can hold."""
    if not len(records):
        return
    system = _system(records)
    system["_deleted"] = pa.repeat(schema_id == ABSENT, len(records))
    if schema_id >= 0:
        system["_schema_id"] = pa.repeat(schema_id, len(records))
    try:
        decoded.rows.append(Rows.convert(fields, values, system))
    except pa.ArrowInvalid as error:
        if len(records) == 1:
            _reject(decoded, records, {0: f"a value is beyond what a table can hold: {error}"})
            return
        for half in np.array_split(np.arange(len(records)), 2):
            _convert(decoded, records.take(half), fields, [column.take(half) for column in values], schema_id)


def _reject(decoded: Decoded, records: pa.RecordBatch, reasons: Mapping[int, str]) -> None:
    if not reasons:
        return
    bad = records.take(sorted(reasons))
    why = pa.array([reasons[index] for index in sorted(reasons)], pa.string())
    decoded.rejects.append(Rows(REJECT_FIELDS, [bad["value"], why], _system(bad)))


def _system(records: pa.RecordBatch) -> dict[str, pa.Array]:
    return {name: records[name] for name in records.schema.names if name != "value"}
