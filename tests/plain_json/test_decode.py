import datetime as dt
import json
from decimal import Decimal

import pyarrow as pa
import pytest

from json_cases import decode
from reservoir.errors import ReservoirError
from reservoir.plain_json.decode import JsonDecoder, is_json_object

NEW_YEAR = dt.datetime(2024, 1, 1, tzinfo=dt.UTC)


def test_types_are_inferred_and_strings_stay_strings():
    _, [(_, batch)] = decode(['{"i":1,"f":1.0,"b":true,"s":"2024-01-01","o":{"l":[1]},"n":null,"e":[]}'])

    assert batch.schema == pa.schema(
        {"i": pa.int64(), "f": pa.float64(), "b": pa.bool_(), "s": pa.string()}
        | {"o": pa.struct({"l": pa.list_(pa.int64())}), "n": pa.null(), "e": pa.list_(pa.null())}
    )


def test_an_integer_joins_floats_only_where_that_is_exact():
    rows, groups = decode(['{"x":0.5}', '{"x":3}', '{"x":9007199254740993}'])

    assert rows == [{"x": 0.5}, {"x": 3}, {"x": 9007199254740993}]
    assert [indices.tolist() for indices, _ in groups] == [[0, 1], [2]]


def test_vast_numbers_keep_their_digits():
    assert decode(['{"i":9223372036854775808,"f":1.5e999}'])[0] == [{"i": str(2**63), "f": "1.5e999"}]


def test_mixed_kinds_in_an_array_become_json_text():
    rows, _ = decode(['{"l":[1,"1",null,{"a":2}],"o":[{"x":1,"y":1},{"x":"1"}]}', '{"l":["1"]}'])

    assert rows[0] == {"l": ["1", '"1"', None, '{"a":2}'], "o": [{"x": "1", "y": 1}, {"x": '"1"', "y": None}]}
    assert rows[1]["l"] == ["1"]


def test_fields_that_vary_in_different_messages_share_groups():
    messages = [json.dumps({f"f{field}": value}) for field in range(30) for value in (1, "a", {"b": 1})]

    assert len(decode(messages)[1]) == 3


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (b"", "empty"),
        (b" \n", "empty"),
        (b'{"a":NaN}', "not valid JSON at byte 5"),
        (b'{"a":1,}', "not valid JSON"),
        (b'{"a":"', "not valid JSON"),
        (b'{"a":"\xff"}', "not valid UTF-8"),
        (b'{"a":"\\ud800"}', "lone surrogate"),
        (b"[1]", "not a JSON object"),
        (b"null", "not a JSON object"),
        (b'{"a":1}\n{"a":2}', "one object a message"),
        (b'{"a":1}\x00', "one object a message"),
        (b'{"schema":null,"payload":null}', "`payload` is not a JSON object"),
        (b'{"a":' * 33 + b"1" + b"}" * 33, "`a` nests past 32 levels"),
        pytest.param(b"[" * 1_000_000, "more than 500 levels", id="deep"),
    ],
)
def test_a_bad_message_costs_only_itself(message, reason):
    (before, error, after), groups = decode([b'{"a":1}', message, b'{"a":2}'])

    assert (before, after, len(groups)) == ({"a": 1}, {"a": 2}, 1)
    assert reason in error


def test_nesting_works_up_to_its_limit_and_further_as_json():
    deepest, deeper = '{"a":' * 32 + "1" + "}" * 32, "[" * 499 + "]" * 499

    assert decode([deepest])[0] == [json.loads(deepest)]
    assert decode([f'{{"a":{deeper}}}'], {"a": "json"})[0] == [{"a": deeper}]


def test_layout_a_byte_order_mark_and_repeated_keys_do_not_matter():
    messages = [b'{\n  "a": 1\n}\n', b'\xef\xbb\xbf{"a":1}', b'{"a":"x","\\u0061":1}']

    assert decode(messages)[0] == [{"a": 1}] * 3


def test_empty_objects_are_rows_and_no_messages_are_no_groups():
    assert decode(["{}", "{}"])[0] == [{}, {}]
    assert decode([]) == ([], [])


def test_only_an_exact_envelope_is_unwrapped():
    schema = {f"field{number}": number for number in range(3000)}
    wrapped = [{"schema": schema, "payload": {"id": 1}}, {"payload": {"id": 2}, "schema": None}]
    plain = {"schema": {"v": 1}, "payload": {"id": 3}, "op": "c"}

    assert decode(map(json.dumps, wrapped * 2), {"id": "long"})[0] == [{"id": 1}, {"id": 2}] * 2
    assert decode([json.dumps(plain)] * 2)[0] == [plain] * 2


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("boolean", "false", False),
        ("long", "-9223372036854775808", -(2**63)),
        ("long", "1.0e3", 1000),
        ("double", "3", 3.0),
        ("double", "100000000000000000000", 1e20),
        ("string", '"a\\n"', "a\n"),
        ("date", '"2024-02-29"', dt.date(2024, 2, 29)),
        ("timestamp", '"2024-01-01T00:00:00"', NEW_YEAR),
        ("timestamp", '"2024-01-01T01:00:00.000000000+01:00"', NEW_YEAR),
        ("timestamp", "1704067200000", NEW_YEAR),
        ("timestamp", "1704067200000.5", NEW_YEAR.replace(microsecond=500)),
        ("decimal(30, 2)", "1234567890123456789012345678.9", Decimal("1234567890123456789012345678.90")),
        ("decimal(3,1)", "0e99999999999999999999", Decimal("0.0")),
        ("json", '{"a": [1.50]}', '{"a": [1.50]}'),
        ("json", '"a"', '"a"'),
    ],
)
def test_a_given_type_is_used(kind, text, value):
    (row, null, absent), _ = decode([f'{{"x":{text}}}', '{"x":null}', "{}"], {"x": kind})

    assert (type(row["x"]), row["x"]) == (type(value), value)
    assert null == absent == {"x": None}


@pytest.mark.parametrize(
    ("kind", "texts"),
    [
        ("boolean", ["1", '"true"']),
        ("long", ["1.5", '"1"', "9223372036854775808", "true", "[1]"]),
        ("double", ["9007199254740993", "1e999", "100000000000000000001", '"1.5"']),
        ("string", ["1", "{}"]),
        ("date", ['"2023-02-29"', '"2024-01-01T00:00"', "19000"]),
        ("timestamp", ['"today"', '""', '"2024-01-01T00:00:00.0000001Z"', "1704067200000000", "false"]),
        ("decimal(4,2)", ["100", "0.001", '"1.5x"', '""', '"1e"', '"."', "1e99999999999999999999"]),
    ],
)
def test_a_value_that_does_not_fit_is_an_error_that_names_the_field(kind, texts):
    (*errors, good), _ = decode([f'{{"a":{{"b":{text}}}}}' for text in [*texts, "null"]], {"a.b": kind})

    assert good == {"a": {"b": None}}
    for text, error in zip(texts, errors, strict=True):
        assert f"Field `a.b` holds {text}, but its type in `columns`, {kind}," in error


def test_a_path_passes_through_arrays():
    rows, _ = decode(['{"items":[{"price":0.1},{"price":"2"}]}'], {"items.price": "decimal(4,2)"})

    assert rows == [{"items": [{"price": Decimal("0.10")}, {"price": Decimal("2.00")}]}]


def test_a_given_column_exists_before_any_message_has_it():
    _, [(_, batch)] = decode(["{}"], {"at": "timestamp"})

    assert batch.schema == pa.schema({"at": pa.timestamp("us", "UTC")})


@pytest.mark.parametrize(
    ("columns", "complaint"),
    [
        ({"a": "int"}, "boolean, long, double, string, date, timestamp, json, decimal"),
        ({"a": "decimal(39,0)"}, "1 to 38 digits"),
        ({"a": "decimal(2,3)"}, "scale no larger"),
        ({"a": "json", "a.b": "long"}, "both `a` and `a.b`"),
    ],
)
def test_bad_columns_are_refused(columns, complaint):
    with pytest.raises(ReservoirError, match=complaint):
        JsonDecoder(columns)


@pytest.mark.parametrize(
    "maps",
    [
        [{f"id{number}": 1} for number in range(5000)],
        [{f"id{number}": dict.fromkeys("abcde", 1)} for number in range(500)],
        [[{f"id{number}": 1} for number in range(1500)]] * 40,
    ],
)
def test_an_object_used_as_a_map_is_refused_with_a_remedy_that_works(maps):
    messages = [json.dumps({"user": {"scores": scores}}) for scores in maps]

    with pytest.raises(ReservoirError, match=r'"user\.scores" = "json"'):
        decode(messages)

    rows, _ = decode(messages, {"user.scores": "json"})
    assert [json.loads(row["user"]["scores"]) for row in rows] == maps


def test_the_limit_on_fields_is_exact():
    row = {f"f{number}": number for number in range(2000)}

    assert decode([json.dumps(row)])[0] == [row]
    with pytest.raises(ReservoirError, match="2,000 distinct fields, with the most at the top level"):
        decode([json.dumps(row), '{"more":1}'])


def test_only_a_whole_object_counts_as_a_json_object():
    assert is_json_object(b'\xef\xbb\xbf {"a": [1]}\n')
    assert not any(map(is_json_object, [b"", b"{", b"[]", b"{}{}", b"\x00\x00\x00\x00\x01{}", b'{"\xff":1}']))
