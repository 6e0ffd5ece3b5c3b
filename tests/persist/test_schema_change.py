from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

from topics import TIME, field, make_feed, nested, record_schema


@pytest.fixture(params=["in one batch", "commit by commit", "newest first"])
def evolve(request, make_project):
    """Writes one record for each (schema, value), and returns a query's values, from tail and files alike."""

    def run(sql, *versions):
        feed = make_feed(make_project)
        numbered = list(enumerate(versions))
        for number, (schema, value) in reversed(numbered) if request.param == "newest first" else numbered:
            if request.param != "in one batch":
                feed.persist()
            feed.send(value, schema=schema, key=str(number))
        return feed.settled(f"select {sql} from {{t}} order by _key")

    return run


def test_added_and_removed_fields_take_their_defaults_only_where_absent(evolve):
    assert evolve(
        "gone, added",
        (record_schema(gone="string"), {"gone": "g"}),
        (
            record_schema(gone="string", added=field(["long", "null"], default=7)),
            {"gone": "h", "added": None},
        ),
        (record_schema(added="long"), {"added": 1}),
    ) == [("g", 7), ("h", None), (None, 1)]


def test_a_renamed_field_shows_old_rows_under_its_newest_name(evolve):
    assert evolve(
        "columns('^[^_]')",
        (record_schema(nick="string"), {"nick": "a"}),
        (record_schema(name=field("string", aliases=["nick"])), {"name": "b"}),
        (record_schema(title=field("string", aliases=["name", "nick"])), {"title": "c"}),
    ) == [("a",), ("b",), ("c",)]


def test_numbers_widen_within_one_column(evolve):
    versions = [
        (record_schema(size=kind), {"size": size})
        for kind, size in [("int", 1), ("long", 2**40), ("float", 0.5), ("double", 0.1)]
    ]

    assert evolve("columns('size')", *versions) == [(1,), (2**40,), (0.5,), (0.1,)]


def test_a_long_that_a_double_would_round_is_also_shown_exactly(evolve):
    assert evolve(
        "size, size__long",
        (record_schema(size="long"), {"size": 2**53 + 1}),
        (record_schema(size="double"), {"size": 0.5}),
    ) == [(2.0**53, 2**53 + 1), (0.5, None)]


def test_nested_fields_change_like_others_in_records_arrays_and_maps(evolve):
    def holding(item):
        return record_schema(
            one=["null", item],
            many={"type": "array", "items": "Item"},
            named={"type": "map", "values": "Item"},
        )

    old = holding(nested("Item", n="int"))
    new = holding(nested("Item", count=field("long", aliases=["n"]), unit=field("string", default="kg")))
    item, filled = {"count": 2, "unit": "g"}, {"count": 1, "unit": "kg"}

    def fields(sql):
        return f"struct_pack(count := {sql}.count, unit := {sql}.unit)"

    assert evolve(
        f"one is null, one.count, {fields('many[1]')}, {fields('''named['k']''')}",
        (old, {"one": None, "many": [{"n": 1}], "named": {"k": {"n": 1}}}),
        (new, {"one": item, "many": [item], "named": {"k": item}}),
    ) == [(True, None, filled, filled), (False, 2, item, item)]


def test_defaults_of_every_kind_reach_old_rows(evolve):
    kinds = {
        "raw": ("bytes", "\u00ff\u0000", b"\xff\0"),
        "quote": ("string", 'it\'s "x"\0', 'it\'s "x"\0'),
        "flag": ("boolean", False, False),
        "seen": (TIME, 1000, datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC)),
        "born": ({"type": "int", "logicalType": "date"}, 1, date(1970, 1, 2)),
        "opens": ({"type": "int", "logicalType": "time-millis"}, 60_000, time(0, 1)),
        "price": (
            {"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2},
            "\u0005",
            Decimal("0.05"),
        ),
        "tags": ({"type": "array", "items": "double"}, [1.5], [1.5]),
        "counts": ({"type": "map", "values": "int"}, {"a": 1}, [("a", 1)]),
        "home": (nested("Home", city="string"), {"city": "Ulm"}, {"city": "Ulm"}),
    }
    new = record_schema(
        id="long", **{name: field(kind, default=default) for name, (kind, default, _) in kinds.items()}
    )
    values = {name: value for name, (_, _, value) in kinds.items()}

    assert (
        evolve(
            ", ".join(kinds),
            (record_schema(id="long"), {"id": 1}),
            (new, {"id": 2, **values, "counts": {"a": 1}}),
        )
        == [tuple(values.values())] * 2
    )


def test_an_incompatible_type_goes_to_a_sibling_column(make_project):
    feed = make_feed(make_project)
    feed.send({"code": 1}, schema=record_schema(code="long"))
    feed.persist()
    feed.send({"code": "x"}, schema=record_schema(code="string"))

    assert feed.settled("select code, code__string from {t} order by _offset") == [(1, None), (None, "x")]


def test_names_that_clash_with_system_columns_or_by_case_lose_nothing(make_project):
    feed = make_feed(make_project)
    names = ["_offset", "_period", "_key_fields", "Name", "name", "filename"]
    feed.send({name: name for name in names}, schema=record_schema(**dict.fromkeys(names, "string")))

    assert feed.settled(
        "select _offset, _offset__field, _period__field, _key_fields__field, name, name__2, filename from {t}"
    ) == [(0, *names)]


def test_an_old_writer_keeps_its_column_after_another_field_took_its_name(make_project):
    feed = make_feed(make_project)
    first = record_schema(a="long")
    for schema, value in [
        (first, {"a": 1}),
        (record_schema(b=field("long", aliases=["a"])), {"b": 2}),
        (record_schema(b="long", a=field("long", default=0)), {"b": 3, "a": 30}),
        (first, {"a": 4}),
    ]:
        feed.persist()
        feed.send(value, schema=schema)

    assert feed.settled("select b, a from {t} order by _offset") == [(1, 0), (2, 0), (3, 30), (4, 0)]


def test_a_field_keeps_its_name_when_it_widens_beside_a_sibling(make_project):
    feed = make_feed(make_project)
    for value in (b'{"x": 1}', b'{"x": "none"}', b'{"x": 1.5}'):
        feed.persist()
        feed.send(value)

    assert feed.settled("select x, x__string from {t} order by _offset") == [
        (1, None),
        (None, "none"),
        (1.5, None),
    ]


def test_a_records_default_follows_the_changes_of_its_fields(make_project):
    feed = make_feed(make_project)
    retyped = nested("Home", zip="string")
    grown = nested("Home", zip="string", land=field("string", default="DE"))
    for home, value in [
        (nested("Home", zip="long"), {"zip": 1}),
        (field(retyped, default={"zip": "none"}), {"zip": "a"}),
        (grown, {"zip": "b", "land": "AT"}),
    ]:
        feed.send({"home": value}, schema=record_schema(home=home))
        feed.persist()
    feed.send_ids([1])

    assert feed.settled("select home.zip, home.zip__string, home.land from {t} order by _offset") == [
        (1, None, "DE"),
        (None, "a", "DE"),
        (None, "b", "AT"),
        (None, "none", "DE"),
    ]


def test_a_field_that_grows_into_a_union_still_shows_values_of_its_first_type(make_project):
    feed = make_feed(make_project)
    feed.send({"x": 1}, schema=record_schema(x=["null", "long"]))
    feed.persist()
    feed.send({"x": 2}, {"x": "s"}, {"x": None}, schema=record_schema(x=["null", "long", "string"]))

    assert feed.settled("select x, x__union.string from {t} order by _offset") == [
        (1, None),
        (2, None),
        (None, "s"),
        (None, None),
    ]
    assert feed.values("select _offset from {t} where x = 2") == [(1,)]
