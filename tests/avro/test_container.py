import io
import json
import uuid
from datetime import timedelta

import fastavro
import pyarrow as pa
import pytest
from fastavro.utils import generate_one

from avro_cases import Sample, comparable, long, mutate, record, seeded, values_in, write
from reservoir.avro import container
from reservoir.avro.container import read_container
from reservoir.avro.decode import Decoder
from reservoir.avro.encode import Encoder
from reservoir.errors import ReservoirError

SCHEMA = record(n="long", s="string")
CODECS = ["null", "deflate", "snappy", "bzip2", "xz", "zstandard"]
SYNC = bytes(range(16))


def rows(count):
    return [{"n": n, "s": f"row {n}"} for n in range(count)]


def written(records, codec="null", **options):
    out = io.BytesIO()
    fastavro.writer(out, SCHEMA, records, codec, sync_marker=SYNC, **options)
    return out.getvalue()


def assembled(schema, *blocks, codec=b"null"):
    meta = write(
        {"type": "map", "values": "bytes"}, {"avro.schema": json.dumps(schema).encode(), "avro.codec": codec}
    )
    return (
        b"Obj\1" + meta + SYNC + b"".join(long(count) + write("bytes", data) + SYNC for count, data in blocks)
    )


def read(content):
    return pa.Table.from_batches(read_container(io.BytesIO(content)))


def like(ours, theirs):
    """fastavro's value in the form that Arrow gives it."""
    if isinstance(theirs, uuid.UUID) or (isinstance(theirs, bytes) and isinstance(ours, str)):
        return str(theirs if isinstance(theirs, uuid.UUID) else uuid.UUID(bytes=theirs))
    if isinstance(theirs, timedelta):  # fastavro takes a month for 30 days
        return (
            ours
            if timedelta(30 * ours["months"] + ours["days"], 0, 0, ours["milliseconds"]) == theirs
            else theirs
        )
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return {key: like(ours[key], each) for key, each in theirs.items()}
    if isinstance(theirs, dict | list | tuple):
        items = theirs.items() if isinstance(theirs, dict) else theirs
        return [like(*pair) for pair in zip(ours, items, strict=True)]
    if hasattr(ours, "nanosecond") and isinstance(theirs, int):
        return type(ours)(theirs, tz=ours.tz)
    return theirs


def test_files_from_other_writers_read_as_fastavro_reads_them(test_data):
    paths = sorted((test_data / "avro").glob("*.avro"))
    assert paths
    for path in paths:
        ours = read(path.read_bytes()).to_pylist()
        theirs = list(fastavro.reader(io.BytesIO(path.read_bytes())))

        assert comparable(ours) == comparable(like(ours, theirs)), path.name


def test_the_interoperability_schema_survives_a_round_trip(test_data):
    schema = json.loads((test_data / "avro" / "interop.avsc").read_text())
    tree = {"label": "root", "children": [{"label": "leaf", "children": []}]}
    flat = {**schema, "fields": [each for each in schema["fields"] if each["name"] != "recordField"]}
    message = write(schema, {**generate_one(flat), "recordField": tree})

    decoded = Decoder(schema).decode(pa.array([message]))

    assert Encoder(schema).encode(decoded.rows).to_pylist() == [message]


def test_record_boundaries_are_found_for_any_schema():
    for rng in map(seeded, range(100)):
        sample = Sample(rng)
        block = (len(sample.messages), b"".join(sample.messages))

        [batch] = read_container(io.BytesIO(assembled(sample.schema, block, (0, b""), block)))

        assert values_in(batch) == [sample.expected(each) for each in sample.messages] * 2


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("block_bytes", [100, 10**6])
def test_batches_are_bounded_whatever_the_size_of_blocks(codec, block_bytes, monkeypatch):
    monkeypatch.setattr(container, "BATCH_ROWS", 50)

    batches = list(read_container(io.BytesIO(written(rows(500), codec, sync_interval=block_bytes))))

    assert pa.Table.from_batches(batches).to_pylist() == rows(500)
    assert all(50 <= len(batch) < 100 for batch in batches[:-1])
    assert len(batches) > 5


def test_a_file_without_records_gives_its_schema():
    [batch] = read_container(io.BytesIO(written([])))

    assert (batch.num_rows, batch.schema.names) == (0, ["n", "s"])


@pytest.mark.parametrize("codec", CODECS)
def test_a_file_cut_anywhere_but_between_blocks_is_refused(codec):
    content = written(rows(70), codec)

    for size in set(range(len(content))) - {content.index(SYNC) + len(SYNC)}:
        with pytest.raises(ReservoirError):
            read(content[:size])


@pytest.mark.parametrize("codec", CODECS)
def test_damage_raises_no_other_error_and_checksums_are_honoured(codec):
    rng, content = seeded(0), written(rows(70), codec)
    header = content.index(SYNC) + len(SYNC)
    refused = 0
    for _ in range(400):
        damaged = mutate(rng, content)
        try:
            found = read(damaged).to_pylist()
        except ReservoirError:
            refused += 1
            continue
        if codec in ("snappy", "bzip2", "xz") and damaged[:header] == content[:header] != damaged:
            assert found == rows(70)
    assert refused > 300


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a,b\n1,2\n", "not an Avro container"),
        (assembled("long", codec=b"lzo"), "'lzo'"),
        (assembled("long", (1, b"\0\0")), "1 bytes after its last record"),
        (assembled("null", (2**60, b"")), "claims"),
        (assembled("string", (2, b"\0\2\xff")), "record 2 is corrupt .*UTF-8"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_refused_with_the_cause(content, cause):
    with pytest.raises(ReservoirError, match=cause):
        read(content)


@pytest.mark.parametrize("codec", CODECS)
def test_a_block_is_never_inflated_past_the_limit(codec, monkeypatch):
    monkeypatch.setattr(container, "MAX_BLOCK", 1 << 20)

    with pytest.raises(ReservoirError, match="limit of 1 MiB"):
        read(written([{"n": 0, "s": "a" * (2 << 20)}], codec))
