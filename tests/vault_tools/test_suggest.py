"""A draft is valid, finds real keys and references, and invents none."""

import json
import random

import pyarrow as pa
import pytest
import yaml
from confluent_kafka.serialization import MessageField

from reservoir.access.principal import OWNER
from reservoir.errors import ReservoirError
from reservoir_console.demo import load_demo
from reservoir_datavault.checks.run import check
from reservoir_datavault.suggest import profiles
from reservoir_datavault.suggest.draft import suggest
from support import run_cli
from topics import make_feed, record_schema
from vaults import day, load_rows, values, write_model


def drafted(project, *names, **tables):
    """The draft, once `vault check` has found no error in it."""
    for table, columns in tables.items():
        load_rows(project, table, pa.table({label: list(column) for label, column in columns.items()}))
    write_model(project, text := suggest(project, OWNER, names))
    assert [one for one in check(project, OWNER)[0] if one.severity == "error"] == [], text
    return {"links": {}, "satellites": {}} | yaml.load(text, yaml.BaseLoader)


def picks(choices, count=200):
    return random.Random(count).choices(list(choices), k=count)


def test_the_flights_draft_is_short_and_keeps_every_flight(tmp_path):
    project = load_demo(tmp_path / "demo")
    for file in (project.root / "vault").iterdir():
        file.unlink()

    write_model(project, text := run_cli(project.root, "vault", "suggest").stdout)

    model = yaml.safe_load(text)
    assert {name: hub["from"] for name, hub in model["hubs"].items()} == {
        "airline": ["airlines", "flights"],
        "airport": ["airports", "flights.origin", "flights.dest", "weather.origin"],
        "plane": ["planes", "flights"],
    }
    assert model["satellites"]["weather_details"]["effective"] == "time_hour"
    assert len(text.splitlines()) < 50
    assert values(project, "SELECT count(*) FROM link_flight WHERE record_source <> 'ghost'") == [(336_776,)]


def test_small_numbers_are_linked_only_by_their_names(offline_project):
    small = picks(range(1, 40))
    orders = {
        "id": range(1, 201),
        "customer_id": small,
        "quantity": small,
        "customer_count": small,
        "floor": map(str, small),
    }
    model = drafted(
        offline_project,
        customers={"id": range(1, 501)},
        years={"id": range(1900, 2100)},
        grades={"grade": "ABCDEF"},
        orders={**orders, "built": picks(range(1950, 2020)), "size": picks("ABC")},
    )

    assert model["links"] == {
        "order_customer": {"from": "orders", "hubs": {"order": "id", "customer": "customer_id"}}
    }


def test_counters_with_like_names_are_not_taken_for_each_other(offline_project):
    model = drafted(
        offline_project,
        catalog_page={"catalog.page_id": range(90), "catalog_page_number": picks(range(9), 90)},
        web_page={"web_page_id": range(40), "position": range(40)},
        home_notes={"note_id": range(30)},
        work_notes={"note_id": range(20)},
        visits={"id": range(200), "web_page_id": picks(range(40))},
    )

    assert len(model["hubs"]) == 5
    assert [list(link["hubs"]) for link in model["links"].values()] == [["visit", "web_page"]]


def test_text_and_sparse_numbers_are_linked_by_their_values_alone(offline_project):
    accounts, codes = range(10_000, 900_000, 977), [f"X-{number}" for number in range(50)]
    model = drafted(
        offline_project,
        accounts={"id": accounts},
        sites={"code": codes},
        payments={"id": range(200), "payer": picks(accounts), "place": map(str.lower, picks(codes))},
    )

    assert model["hubs"]["account"]["from"] == ["accounts", "payments.payer"]
    assert model["hubs"]["site"]["from"] == ["sites", "payments.place"]


def test_a_name_alone_links_nothing(offline_project):
    model = drafted(
        offline_project, users={"id": range(50)}, posts={"id": range(200), "user_id": picks(range(45, 99))}
    )

    assert model["hubs"]["user"]["from"] == "users"


def test_composite_keys_become_hubs_and_links(offline_project):
    accounts = {
        "branch": ["north", "south"] * 10,
        "account_no": sorted([*range(10)] * 2),
        "kind": picks("ab", 20),
    }
    model = drafted(
        offline_project,
        accounts=accounts,
        orders={"id": range(100), "branch": accounts["branch"] * 5, "account_no": accounts["account_no"] * 5},
        lines={"order_id": sorted([*range(100)] * 2), "line_no": [1, 2] * 100, "price": picks([1.5, 2.5])},
    )

    assert model["hubs"]["account"] == {"key": ["branch", "account_no"], "from": ["accounts", "orders"]}
    assert model["links"]["line"] == {"from": "lines", "key": "line_no", "hubs": {"order": "order_id"}}
    assert model["satellites"]["line_details"]["of"] == "line"


def test_a_table_with_anothers_key_is_a_satellite_and_one_may_refer_to_itself(offline_project):
    staff = {"staff_id": range(30), "boss_staff_id": picks(range(5), 30), "name": picks("ab", 30)}
    model = drafted(offline_project, staff=staff, badges={"staff_id": range(20), "colour": picks("rg", 20)})

    assert list(model["hubs"]) == ["staff"]
    assert model["satellites"]["badge_details"]["of"] == "staff"
    assert len(model["links"]) == 1


def test_a_table_of_changes_gives_hubs_versions_and_an_effectivity_satellite(offline_project):
    times = [day(number // 10) for number in range(200)]
    events = {
        "customer_id": [*range(10)] * 20,
        "store_id": picks(range(3)),
        "updated_at": times,
        "tier": picks("ab"),
    }

    model = drafted(offline_project, events=events)

    assert list(model["hubs"]) == ["customer", "store"]
    assert [(each["of"], each["effective"]) for each in model["satellites"].values()] == [
        ("event_store", "updated_at"),
        ("customer", "updated_at"),
    ]


def test_a_key_is_proven_on_all_rows_and_a_replay_does_not_disprove_it(offline_project, monkeypatch):
    monkeypatch.setattr(profiles, "SAMPLE", 20)
    numbers = [*range(2000), 7]

    model = drafted(offline_project, things={"id": [*range(1999), 0, 7], "serial_no": numbers})

    assert model["hubs"]["thing"]["key"] == "serial_no"


@pytest.mark.parametrize("form", ["avro", "text", "json", "change capture"])
def test_a_topics_key_makes_a_hub_though_it_repeats(make_project, form):
    feed, schema = make_feed(make_project), record_schema(seen="long", plate="string")
    for number, plate in enumerate(["ab-1", "ab-2", "ab-1"]):
        row = {"seen": number, "plate": plate}
        key = plate if form == "text" else json.dumps({"plate": plate})
        if form == "avro":
            key = feed.encode({"plate": plate}, record_schema(plate="string"), MessageField.KEY)
        if form == "change capture":
            row = json.dumps({"op": "u", "after": row, "before": None, "source": {"ts_ms": number}}).encode()
        feed.send(row, schema=schema, key=key)

    [hub] = drafted(feed.project, feed.table)["hubs"].values()

    assert hub == {"key": "plate", "from": feed.table}


def test_awkward_names_still_give_a_valid_model(offline_project):
    labels = [
        "load_date",
        "a.b",
        "x: y # z",
        "two\nlines",
        "q\"uo'te",
        "größe",
        "no",
        "key_2024_hk",
        "😀",
        "_n",
    ]
    columns = {label: picks("ab", 30) for label in labels}
    codes = [f"code-{number}" for number in range(30)]
    load_rows(offline_project, "2024", pa.table({"the\nid": codes, **columns}))
    load_rows(offline_project, "2024_history", pa.table({"id": range(30), "ссылка": picks(codes[:20], 30)}))
    load_rows(offline_project, "loose", pa.table({"x": [1.5, 1.5]}))

    model = drafted(offline_project)

    assert len(model["satellites"]["key_2024_details"]["columns"]) == len(labels)
    assert len(model["links"]) == 1
    assert "Left out: loose" in (offline_project.root / "vault" / "model.yml").read_text()


@pytest.mark.parametrize(("names", "words"), [(["measure"], "Did you mean `measures`"), ([], "Found no key")])
def test_with_nothing_to_draft_it_says_why(offline_project, names, words):
    with pytest.raises(ReservoirError, match="no tables"):
        suggest(offline_project, OWNER, [])
    load_rows(offline_project, "measures", [{"x": 1.5}])

    with pytest.raises(ReservoirError, match=words):
        suggest(offline_project, OWNER, names)


def test_any_tables_give_a_valid_model(offline_project):
    print("seed", seed := random.randrange(2**32))
    chance = random.Random(seed)
    labels = [
        "id",
        "user_id",
        "item_id",
        "boss_user_id",
        "code",
        "site",
        "line_no",
        "updated_at",
        "at",
        "a.b_id",
    ]
    makers = [lambda n: n, lambda n: n % 6, lambda n: n // 6, lambda n: f"k-{n}", lambda n: f"k-{n % 7}", day]
    makers += [lambda n: day(n // 6), lambda n: n % 5 or None, lambda n: 1.5]
    tables = {"anchors": {"anchor_id": range(3)}}
    for table in ("users", "items", "user_items", "sites", "user", "lines"):
        rows, chosen = range(chance.choice([1, 20, 36])), chance.sample(labels, chance.randint(1, 5))
        tables[table] = {label: map(chance.choice(makers), rows) for label in chosen}

    assert "anchor" in drafted(offline_project, **tables)["hubs"]
