import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

from reservoir.access.principal import TOKEN_HOLDER
from reservoir.errors import ReservoirError
from reservoir.query.engine import run_query
from reservoir_datavault.hashes import GHOST_KEY, hash_key
from support import run_cli
from topics import field, make_feed, record_schema
from vaults import actions, assert_served_by_its_table, day, load_rows, values, write_model

MODEL = """
hubs:
  thing: {key: id, from: things}
satellites:
  state: {of: thing, from: things, columns: [value], effective: at, materialize: true}
"""
SHOP = """
hubs:
  order: {key: id, from: orders}
  customer: {key: name, from: [customers, orders.customer]}
links:
  sale: {from: orders, hubs: {order: id, customer: customer}}
satellites:
  owner: {of: sale, from: orders, driving_key: order}
  price: {of: sale, from: orders, columns: [total]}
  address: {of: customer, from: customers, columns: [city], effective: at}
  billing: {of: customer, from: customers, columns: {city: billed}, effective: billed_at}
pits:
  customer: {of: customer, snapshots: {every: month, from: 2023-12-31, to: 2024-03-31}}
"""
HISTORY = (
    "SELECT value, day(effective_from) - 1 FROM sat_state WHERE record_source <> 'ghost' ORDER BY _version"
)


def events(*texts):
    return [{"id": "k", "value": text[:-1], "at": day(int(text[-1]))} for text in texts]


@pytest.fixture
def shop(offline_project):
    write_model(offline_project, SHOP)
    moves = [(1, "100"), (1, "200"), (1, "100"), (2, None)]
    load_rows(offline_project, "orders", [{"id": id, "customer": name, "total": 5} for id, name in moves])
    homes = [("Oslo", 1, "Bern", 2), ("Rome", 40, "Bern", 2)]
    rows = [
        {"name": "100", "city": a, "at": day(b), "billed": c, "billed_at": day(d)} for a, b, c, d in homes
    ]
    load_rows(offline_project, "customers", rows)
    return offline_project


@pytest.mark.parametrize(
    ("batches", "versions"),
    [
        ([["A1", "B2"], ["A1", "B2", "B2"]], ["A1", "B2"]),
        ([["A1", "B2", "A3"]], ["A1", "B2", "A3"]),
        ([["A1", "A3"], ["B2"]], ["A1", "B2", "A3"]),
        ([["A1", "B3"], ["B2"], ["A2"]], ["A1", "B2", "A2", "B3"]),
        ([["A1", "B1", "C1"]], ["A1", "B1", "C1"]),
        ([["smith1", "Smith2", " x3", "x4"]], ["smith1", "Smith2", " x3", "x4"]),
    ],
)
def test_a_satellite_has_a_version_for_each_change_in_order_of_time(offline_project, batches, versions):
    write_model(offline_project, MODEL)
    wanted = [(text[:-1], int(text[-1])) for text in versions]
    for batch in batches:
        load_rows(offline_project, "things", events(*batch))
        before = values(offline_project, HISTORY)
        actions(offline_project)

    assert before == values(offline_project, HISTORY) == wanted
    assert values(offline_project, "SELECT value FROM sat_state_current") == [wanted[-1][:1]]
    assert_served_by_its_table(offline_project, "sat_state")


def test_keys_that_differ_in_case_padding_or_type_are_one_hub_row(offline_project):
    write_model(offline_project, "hubs: {thing: {key: id, from: [things, others.number]}}")
    load_rows(offline_project, "things", [{"id": id} for id in ["ab", "AB", " ab", "7", "", None]])
    load_rows(offline_project, "others", [{"number": 7}, {"number": 8}])

    assert values(offline_project, "SELECT thing_hk, id, record_source FROM hub_thing ORDER BY id") == [
        (hash_key([7]), "7", "things"),
        (hash_key([8]), "8", "others"),
        (hash_key(["ab"]), "AB", "things"),
        (GHOST_KEY, None, "ghost"),
    ]


def test_a_time_may_be_a_number_of_any_fine_unit_and_a_key_of_any_type(offline_project):
    write_model(offline_project, MODEL.replace("from: things}", "from: [things, days]}"))
    rows = [
        {"id": 1, "value": name, "at": at(n) * 1000**n} for n, name in enumerate(["milli", "micro", "nano"])
    ]
    load_rows(offline_project, "things", rows)
    load_rows(offline_project, "days", [{"id": date(2024, 1, 2)}])

    assert values(offline_project, HISTORY) == [("milli", 0), ("micro", 1), ("nano", 2)]
    assert values(offline_project, "SELECT id FROM dim_thing ORDER BY 1") == [("1",), ("2024-01-02",)]


def test_an_order_that_moves_away_and_back_has_three_intervals_and_one_is_open(shop):
    sql = """SELECT name, effective_to IS NULL FROM sat_owner JOIN hub_customer USING (customer_hk)
             JOIN hub_order USING (order_hk) WHERE id = 1 ORDER BY _version"""
    assert values(shop, sql) == [("100", False), ("200", False), ("100", True)]


def test_a_link_with_a_null_foreign_key_points_at_the_ghost(shop):
    sql = """SELECT hub_customer.record_source FROM link_sale JOIN hub_customer USING (customer_hk)
             JOIN hub_order USING (order_hk) WHERE id = 2"""
    assert values(shop, sql) == [("ghost",)]


def test_dimensions_and_facts_show_business_keys_and_attributes(shop):
    assert values(shop, "SELECT name, city, billing_city FROM dim_customer ORDER BY 1") == [
        ("100", "Rome", "Bern"),
        ("200", None, None),
    ]
    assert values(
        shop, "SELECT effective_from, effective_to, city, billing_city FROM dim_customer_history ORDER BY 1"
    ) == [
        (day(1), day(2), "Oslo", None),
        (day(2), day(40), "Oslo", "Bern"),
        (day(40), None, "Rome", "Bern"),
    ]
    assert values(shop, "SELECT order_id, customer_name, total FROM fact_sale ORDER BY ALL") == [
        (1, "100", 5),
        (1, "200", 5),
        (2, None, 5),
    ]


def test_a_point_in_time_table_joins_to_exactly_one_version_or_the_ghost(shop):
    sql = """SELECT as_of::DATE::TEXT, city FROM pit_customer pit JOIN hub_customer USING (customer_hk)
             JOIN sat_address sat ON (sat.customer_hk, _version) = (address_hk, address_version)
             WHERE name = '100' ORDER BY 1"""
    assert values(shop, sql) == [
        ("2023-12-31", None),
        ("2024-01-31", "Oslo"),
        ("2024-02-29", "Rome"),
        ("2024-03-31", "Rome"),
    ]


def test_as_of_works_in_views_and_for_remote_callers(shop):
    (shop.root / "views" / "winter.sql").write_text("SELECT city FROM sat_address_as_of('2024-01-15')")
    assert values(shop, "FROM winter") == [("Oslo",)]
    sql = (
        "SELECT city, (SELECT count(*) FROM customers WHERE billed_at > now()) FROM SAT_ADDRESS_AS_OF(now())"
    )
    with run_query(shop, sql, TOKEN_HOLDER, committed=True) as result:
        assert result.relation.fetchall() == [("Rome", 0)]
    with pytest.raises(ReservoirError, match=r"takes a time.*sat_address_as_of\("):
        values(shop, "FROM sat_address_as_of")


def test_vault_names_are_listed_suggested_and_kept_from_tables(shop):
    assert {("hub_order",), ("fact_sale",), ("orders",)} <= set(values(shop, "SHOW TABLES"))
    with pytest.raises(ReservoirError, match="Did you mean `hub_order`"):
        values(shop, "FROM hub_ordr")
    with pytest.raises(ReservoirError, match="has no versions"):
        values(shop, "FROM hub_order AT (VERSION => 1)")
    with pytest.raises(ReservoirError, match="defines a view of that name"):
        load_rows(shop, "hub_order", [{"id": 1}])


def test_a_query_that_names_no_vault_view_loads_no_model_and_survives_a_broken_one(shop):
    write_model(shop, "hubs: [")
    done = run_cli(
        shop.root, "query", "SELECT count(*) FROM orders", "--json", env={"PYTHONPROFILEIMPORTTIME": "1"}
    )

    assert list(json.loads(done.stdout)[0].values()) == [4]
    assert "reservoir_datavault" not in done.stderr
    assert ("orders",) in values(shop, "SHOW TABLES")


def test_the_printed_sql_gives_the_same_views_in_a_plain_duckdb(shop):
    with duckdb.connect() as database:
        for table in ("orders", "customers"):
            database.register(table, shop.sql(f"FROM {table}", committed=True))
        database.execute(f"SET TimeZone = 'UTC'; {run_cli(shop.root, 'vault', 'sql').stdout}")
        for view in ["link_sale", "pit_customer", "sat_address_as_of('2024-01-15')"]:
            sql = f"FROM {view} ORDER BY ALL"
            assert database.sql(sql).to_arrow_table() == shop.sql(sql, committed=True)


def test_columns_of_every_type_and_any_name_are_stored_as_they_are_shown(offline_project):
    row = {
        "id": Decimal("1.50"),
        'it\'s "odd"; --': "x",
        "no": True,
        "real": 0.1,
        "raw": b"\xff",
        "day": date(2024, 1, 2),
        "clock": time(1, 2, 3),
        "span": day(2) - day(0),
        "local": datetime(2024, 1, 2, 3),
        "nanos": pa.scalar(1, pa.timestamp("ns")),
        "zoned_nanos": pa.scalar(1, pa.timestamp("ns", "UTC")),
        "clock_nanos": pa.scalar(1, pa.time64("ns")),
        "nothing": None,
        "nested": {"a b": [1, None], "when": datetime(2024, 1, 2, tzinfo=UTC), "local": datetime(2024, 1, 2)},
        "pairs": pa.scalar([("k", 1.5)], pa.map_(pa.string(), pa.float64())),
    }
    columns = json.dumps(list(row)[1:])
    write_model(offline_project, MODEL.replace("[value], effective: at", columns))
    same = f"SELECT {', '.join(json.dumps(name).replace(chr(92), chr(34)) + '::TEXT' for name in list(row)[1:])} FROM "
    for real in (0.1, 0.2):
        load_rows(
            offline_project,
            "things",
            pa.table({name: [value] for name, value in (row | {"real": real}).items()}),
        )
        before = offline_project.sql("FROM sat_state ORDER BY _version", committed=True)
        actions(offline_project)
        assert offline_project.sql("FROM sat_state ORDER BY _version", committed=True) == before

    assert values(offline_project, same + "sat_state_current") == values(
        offline_project, same + "things WHERE real = 0.2"
    )


def topic_vault(make_project, model=MODEL):
    feed = make_feed(make_project)
    write_model(feed.project, model.replace("things", feed.table).replace(", effective: at", ""))
    return feed


def at(number):
    return int(day(number).timestamp() * 1000)


def test_a_tombstone_closes_a_key_and_its_return_reopens_it(make_project):
    feed = topic_vault(make_project)
    schema, sql = (
        record_schema(id="long", value="string"),
        "SELECT value, is_deleted FROM sat_state WHERE _version > 0",
    )
    feed.send({"id": 1, "value": "A"}, schema=schema, key=b"\0\1", timestamp=at(1))
    assert actions(feed.project) == {"sat_state": "waiting"}
    feed.persist()
    actions(feed.project)

    feed.send(None, key=b"\0\1", timestamp=at(2))
    assert feed.values("FROM sat_state_current") == []
    assert feed.values("SELECT id, is_deleted FROM dim_thing") == [(1, True)]
    feed.send({"id": 1, "value": "A"}, schema=schema, key=b"\0\1", timestamp=at(3))

    assert feed.values(sql, committed=True) == [("A", False)]
    assert feed.settled(f"{sql} ORDER BY _version") == [("A", False), (None, True), ("A", False)]


def test_change_capture_deletes_by_the_row_before_when_records_have_no_key(make_project):
    feed = topic_vault(make_project)
    changes = [
        ("c", None, {"id": 1, "value": "A"}),
        ("c", None, {"id": 2, "value": "B"}),
        ("d", {"id": 1}, None),
    ]
    for time_ms, (op, before, after) in enumerate(changes):
        feed.send(
            json.dumps({"op": op, "before": before, "after": after, "source": {"ts_ms": time_ms}}).encode()
        )

    assert feed.values("SELECT id, value, is_deleted FROM dim_thing ORDER BY id") == [
        (1, None, True),
        (2, "B", False),
    ]


def test_new_fields_and_first_nulls_in_an_envelope_cost_no_rebuild(make_project):
    feed = topic_vault(make_project)
    for after, action in [({"value": "A"}, "built"), ({"value": None}, "updated"), ({"more": 1}, "updated")]:
        feed.send(json.dumps({"op": "u", "after": {"id": 1, **after}, "source": {"ts_ms": 1}}).encode())
        feed.persist()
        assert actions(feed.project) == {"sat_state": action}


def test_a_default_that_comes_later_changes_stored_rows_as_it_changes_the_view(make_project):
    feed = topic_vault(make_project)
    feed.send({"id": 1}, schema=record_schema(id="long"))
    feed.send({"id": 2, "value": "B"}, schema=record_schema(id="long", value="string"))
    feed.persist()
    actions(feed.project)

    feed.send({"id": 3, "value": "C"}, schema=record_schema(id="long", value=field("string", default="A")))

    assert feed.settled("SELECT value FROM dim_thing ORDER BY id") == [("A",), ("B",), ("C",)]
    assert actions(feed.project) == {"sat_state": "rebuilt"}


def test_the_vault_follows_renamed_and_retyped_fields(make_project):
    feed = topic_vault(make_project)
    sql = "SELECT id, value FROM dim_thing ORDER BY id"
    feed.send({"id": 1, "value": 5}, schema=record_schema(id="long", value="long"))
    feed.persist()
    actions(feed.project)

    feed.send({"id": 2, "value": 6, "more": 1}, schema=record_schema(id="long", value="long", more="long"))
    assert_served_by_its_table(feed.project, "sat_state", committed=False)
    feed.send(
        {"id": "a", "worth": 0.5}, schema=record_schema(id="string", worth=field("double", aliases=["value"]))
    )
    feed.send(
        {"id": "1", "worth": 5.0}, schema=record_schema(id="string", worth=field("double", aliases=["value"]))
    )
    assert feed.settled(sql) == [("1", 5.0), ("2", 6.0), ("a", 0.5)]

    assert actions(feed.project) == {"sat_state": "rebuilt"}
    assert feed.values("SELECT max(_version) FROM sat_state") == [(1,)]
    assert_served_by_its_table(feed.project, "sat_state")
