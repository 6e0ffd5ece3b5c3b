import json
import math
from datetime import date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from reservoir_connectors.files.limits import MAX_NESTING
from sample_files import batches_of

RECORDS = [
    {"id": 1, "name": "Zoë", "tags": ["a", None], "home": {"zip": "01234", "at": [{"x": 1.5}]}},
    {"id": 2, "name": "NA", "tags": [], "home": None},
    {"id": None, "name": "", "tags": None, "home": {"zip": None, "at": [None, {"x": 2.0}]}},
]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
SAVED = {
    "lines": LINES,
    "array": json.dumps(RECORDS),
    "pretty array": "\n" + json.dumps(RECORDS, indent=2) + "\n",
    "pretty objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "blank lines and crlf": LINES.replace("\n", "\r\n \r\n"),
    "cr": LINES.replace("\n", "\r"),
    "bom": LINES.encode("utf-8-sig"),
    "utf-16": LINES.encode("utf-16"),
}


def read_field(folder, *values, options=None, known=None):
    lines = "".join(f'{{"v": {value}}}\n' for value in values)
    return folder.read(lines, options, known and {"v": known}, "data.jsonl")["v"].to_pylist()


@pytest.mark.parametrize("way", SAVED)
def test_records_stay_nested_however_they_are_laid_out(folder, way):
    assert folder.read(SAVED[way], name="data.json").to_pylist() == RECORDS


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1", "2.5", "1e3", "1.234"], [1.0, 2.5, 1000.0, 1.234]),
        (["1e3", "-Infinity"], [1000.0, -math.inf]),
        (["1", "null", "123456789012345678901234"], ["1", None, "123456789012345678901234"]),
        (["9007199254740993", "0.5"], [Decimal("9007199254740993.0"), Decimal("0.5")]),
        (["0.12345678901234567890123"], [Decimal("0.12345678901234567890123")]),
        (["1.50", '"NA"', "true", "null", "7"], ["1.50", "NA", "true", None, "7"]),
        (["1", '"NA"'], ["1", "NA"]),
        (['"12"', '"true"', '"03/04/2025"'], ["12", "true", "03/04/2025"]),
        (['"2025-04-03"'], [date(2025, 4, 3)]),
        (['"2025-04-03T11:30:00+02:00"'], [datetime(2025, 4, 3, 9, 30, tzinfo=ZoneInfo("UTC"))]),
        (['"2025-04-03"', '"soon"'], ["2025-04-03", "soon"]),
        (['{"a": 1.10}', "[1]", '"x"', "null"], ['{"a":1.10}', "[1]", '"x"', None]),
        (['[1, "a"]', "[]"], [["1", "a"], []]),
        (["{}", "null"], ["{}", None]),
        (["[]", "null"], [[], None]),
    ],
)
def test_a_field_keeps_every_value_whatever_their_types(folder, values, expected):
    assert repr(read_field(folder, *values)) == repr(expected)


def test_a_field_that_appears_or_changes_late_loses_nothing(folder, block_size):
    block_size(256)
    table = folder.read(
        '{"a": 1, "b": {"c": 1}}\n' * 200 + '{"a": "x", "b": {"d": 2}, "e": 3}', name="a.jsonl"
    )
    assert table.to_pylist() == [{"a": "1", "b": {"c": 1, "d": None}, "e": None}] * 200 + [
        {"a": "x", "b": {"c": None, "d": 2}, "e": 3}
    ]


def test_an_object_with_data_for_keys_is_kept_as_json(folder):
    values = [f'{{"user{number}":{number}}}' for number in range(1500)]
    assert read_field(folder, *values) == values


def test_known_types_reach_nested_fields(folder):
    known = pa.struct({"n": pa.list_(pa.float64()), "day": pa.string()})
    values = read_field(folder, '{"n": [1], "day": "2025-04-03"}', known=known)
    assert repr(values) == repr([{"n": [1.0], "day": "2025-04-03"}])


def test_options_reinterpret_strings(folder):
    assert read_field(folder, "1", '"NA"', options={"null.values": "NA"}) == [1, None]
    assert read_field(folder, '"12"', "3", options={"column.types": "v:integer"}) == [12, 3]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('{"a": 1}\n{"a": oops}\n{"a": 3}\n', "line 2: this is not JSON"),
        ('{"a": 1}\n{"a": "cut', "line 2: this is not JSON"),
        ('[{"a": 1},\n{"a": 2}', "line 2: the file does not end"),
        ('{"a": 1}\n[1, 2]\n', "line 2: expected a JSON object"),
        ('{"a": 1}\n{"b": {"k": 1, "k": 2}}\n', "line 2: an object has the key 'k' twice"),
        ('{"a": 1}\n{"a": "\\ud83d"}\n', "line 2: a \\u escape"),
        ("{}\n", "only empty objects"),
    ],
)
def test_a_broken_record_is_refused_by_its_line(folder, content, expected):
    assert expected in folder.refusal(content, name="data.json")


@pytest.mark.parametrize("depth", [MAX_NESTING + 1, 700, 100_000])
@pytest.mark.parametrize("before", ["", '{"a": 1}\n'])
def test_nesting_past_the_limit_is_refused(folder, before, depth):
    content = before + '{"a": ' + "[" * depth + "]" * depth + "}\n"
    assert "nested deeper than the limit" in folder.refusal(content, name="data.jsonl")


def test_random_records_come_back_wherever_blocks_end(folder, rng, block_size):
    def maker(depth):
        inner = [maker(depth - 1) for _ in range(2)] if depth else []
        makers = [
            lambda: rng.randrange(-(2**63), 2**63),
            lambda: rng.uniform(-1e6, 1e6),
            lambda: rng.random() < 0.5,
            lambda: "".join(rng.choices(["é", '"', "\n", "},", '{"id":', "]", "\\", "😀", " "], k=3)),
            lambda: [inner[0]() for _ in range(rng.randrange(3))],
            lambda: {"id": inner[0](), "k:": inner[1]()},
        ]
        make = rng.choice(makers if depth else makers[:4])
        return lambda: None if rng.random() < 0.15 else make()

    for _ in range(40):
        block_size(rng.choice([61, 256, 2**20]))
        first, second = maker(3), maker(3)
        records = [{"id": first(), "v": second()} for _ in range(20)]
        style = {"indent": rng.choice([None, 1]), "ensure_ascii": rng.random() < 0.5}
        lines = "\n".join(json.dumps(record, **style) for record in records)
        content = rng.choice([lines, json.dumps(records, **style)])
        assert folder.read(content, name="data.json").to_pylist() == records


def test_blocks_of_few_wide_records_are_joined_into_batches(folder, monkeypatch):
    monkeypatch.setattr("reservoir_connectors.files.text.BLOCK_BYTES", 300)
    lines = (json.dumps({f"key{key}": row for key in range(20)}) + "\n" for row in range(40))

    batches = list(batches_of(folder.write("".join(lines), "data.jsonl")))

    assert len(batches) == 2
    assert [row for batch in batches for row in batch["key19"].to_pylist()] == list(range(40))
