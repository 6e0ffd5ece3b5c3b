"""Each check fires on its fault, and none on a sound vault."""

import json

import pytest

from reservoir.access.principal import OWNER
from reservoir.lake.files import stage_parts
from reservoir.lake.table import Commit
from reservoir_datavault.checks.run import check
from support import run_cli
from topics import make_feed
from vault_oracle import MODEL
from vaults import actions, day, load_rows, write_model

SHOP = """\
hubs:
  customer: {key: id, from: customers}
  order: {key: number, from: orders}
links:
  sale: {from: orders, hubs: {order: number, customer: buyer}}
"""


def found(project, model, **tables):
    for table, rows in tables.items():
        load_rows(project, table, rows)
    write_model(project, model)
    return [
        (one.check, one.severity, one.entity, one.count, one.examples) for one in check(project, OWNER)[0]
    ]


def ids(*values):
    return [{"id": value} for value in values]


def orders(*buyers):
    return [{"number": number, "buyer": buyer, "at": day(0)} for number, buyer in enumerate(buyers)]


def test_a_sound_vault_with_every_kind_of_entity_has_no_findings(offline_project):
    rows = [
        {"id": n % 2, "customer": f"c{n}", "phone": f"p{n}", "state": "new", "at": day(n)} for n in range(4)
    ]
    load_rows(offline_project, "orders", rows, event_time="at")
    load_rows(offline_project, "crm", [{"name": "c1", "alias": "c9", "tier": 1, "at": day(0)}])
    write_model(offline_project, model := MODEL.replace("ORDERS", "orders"))
    actions(offline_project, "hub_order", "link_call", "sat_details", "sat_owners")

    assert found(offline_project, model) == []


def test_orphans_are_counted_and_shown_by_business_key_but_a_null_is_none(offline_project):
    buyers = orders("a", None, *"bbcdefgh")
    [(*finding, examples)] = found(offline_project, SHOP, customers=ids("a"), orders=buyers)

    assert finding == ["orphans", "error", "link_sale", 7]
    assert len(examples) == 5
    assert set(examples) < {f'"{buyer}"' for buyer in "bcdefgh"}


def test_a_satellite_reports_keys_that_its_hub_lacks_and_rows_without_a_key(offline_project):
    model = (
        "hubs: {thing: {key: id, from: things}}\nsatellites: {seen: {of: thing, from: notes, status: true}}"
    )

    assert found(offline_project, model, things=ids(1), notes=ids(1, 2, None)) == [
        ("orphans", "error", "sat_seen", 1, ['"2"']),
        ("keyless", "warning", "sat_seen", 1, ["_epoch 0, _partition 0, _offset 2"]),
    ]


def test_two_links_of_a_driving_key_at_once_overlap_unless_the_model_allows_sets(offline_project):
    model = (
        f"profile: automatedv\n{SHOP}satellites:\n  owner: {{of: sale, from: orders, driving_key: order%s}}"
    )
    rows = [{"number": 1, "buyer": "a"}, {"number": 1, "buyer": "b"}, {"number": 2, "buyer": "a"}]

    [(*finding, examples)] = found(offline_project, model % "", customers=ids("a", "b"), orders=rows)

    assert finding == ["overlaps", "error", "sat_owner", 2]
    assert [example.partition(" ")[0] for example in examples] == ['["1","a"]', '["1","b"]']
    assert found(offline_project, model % ", sets: true") == []


def test_a_non_historised_link_reports_keys_whose_rows_differ_but_not_replays(offline_project):
    model = SHOP.replace("buyer}}", "buyer}, columns: sum}")
    rows = [
        {"number": number, "buyer": "a", "sum": total} for number, total in [(1, 5), (1, 6), (2, 7), (2, 7)]
    ]

    assert found(offline_project, model, customers=ids("a"), orders=rows) == [
        ("overlaps", "error", "link_sale", 1, ['["1","a"] in 2 forms'])
    ]


def test_versions_at_one_time_are_a_warning(offline_project):
    model = "references: {rates: {from: rates, key: id, columns: rate, effective: at}}"
    rates = [{"id": "x", "rate": rate, "at": day(time)} for rate, time in [(1, 0), (2, 0), (3, 1)]]

    assert found(offline_project, model, rates=rates) == [
        ("ties", "warning", "ref_rates", 1, ['"x" at 2024-01-01 00:00:00+00'])
    ]


def test_keys_that_share_a_hash_are_an_error_which_the_default_profile_avoids(offline_project):
    model, rows = "hubs: {pair: {key: [a, b], from: pairs}}", [{"a": "A|", "b": "B"}, {"a": "A", "b": "|B"}]

    assert found(offline_project, f"profile: automatedv\n{model}", pairs=rows) == [
        ("collisions", "error", "hub_pair", 1, ['["A","|B"] and ["A|","B"]'])
    ]
    assert found(offline_project, model) == []


def test_spellings_that_fold_together_are_a_warning_wherever_they_stand(offline_project):
    assert found(offline_project, SHOP, customers=ids("ab", "AB", "c", "d"), orders=orders("c ", "d")) == [
        ("folded", "warning", "hub_customer", 2, ['"AB" and "ab"', '"c " and "c"'])
    ]


def test_a_table_that_no_longer_equals_its_view_is_an_error_until_it_is_rebuilt(offline_project):
    found(
        offline_project,
        model := "hubs: {thing: {key: id, from: things, materialize: true}}",
        things=ids(1, 2),
    )
    actions(offline_project)
    head = offline_project.lake.existing("hub_thing")
    again = stage_parts(
        head.folder, head.facts, "all", (part[:1] for part in head.row_groups(head.paths[0], 2))
    )
    offline_project.lake.table("hub_thing").commit(Commit(head.table_id, {}, {}, [again]))

    assert found(offline_project, model) == [("mismatch", "error", "hub_thing", 1, ['"1"'])]
    actions(offline_project, "hub_thing", rebuild=True)
    assert found(offline_project, model) == []


def test_records_still_in_kafka_are_checked_and_tombstones_are_not_keyless(make_project):
    feed = make_feed(make_project)
    feed.send_ids([1, 2], key="k")
    feed.send(None, key="k")
    model = f"hubs: {{a: {{key: id, from: known}}}}\nsatellites: {{b: {{of: a, from: {feed.table}, status: true}}}}"

    findings = [one for one in found(feed.project, model, known=ids(1)) if one[0] != "ties"]

    assert findings == [("orphans", "error", "sat_b", 1, ['"2"'])]


@pytest.mark.parametrize(
    ("model", "mistakes"),
    [
        (SHOP.replace("key: number", "kee: number"), [(3, "Did you mean `key`?")]),
        (SHOP + "  - [", [(6, "not valid YAML")]),
        (
            SHOP.replace("from: customers", "from: custmers").replace("buyer", "byer"),
            [(2, "Did you mean `customers`?"), (5, "Did you mean `buyer`?")],
        ),
        (
            SHOP.replace("  order:", "  taken: {key: id, from: customers}\n  order:"),
            [(3, "Table dim_taken hides")],
        ),
    ],
)
def test_mistakes_in_the_model_have_a_file_a_line_and_a_suggestion(offline_project, model, mistakes):
    found(offline_project, model, customers=ids("a"), orders=orders("z"), dim_taken=ids(1))

    findings, _ = check(offline_project, OWNER)

    assert [(one.check, one.file, one.line) for one in findings] == [
        ("model", "vault/model.yml", n) for n, _ in mistakes
    ]
    assert all(words in one.message for one, (_, words) in zip(findings, mistakes, strict=True))


def test_the_command_exits_1_on_errors_but_not_on_warnings(offline_project):
    root = offline_project.root
    assert "vault suggest" in run_cli(root, "vault", "check", check=False).stderr
    found(offline_project, SHOP, customers=ids("a", "A"), orders=orders("\x9b2J"))

    failed = run_cli(root, "vault", "check", check=False)
    load_rows(offline_project, "customers", ids("\x9b2J"))
    report = json.loads(run_cli(root, "vault", "check", "--json").stdout)

    assert failed.returncode == 1
    assert "vault/model.yml:5: error (orphans): 1 key(s) in link_sale.customer_hk" in failed.stdout
    assert '"\\x9b2J"' in failed.stdout
    assert report["ok"]
    assert [one["check"] for one in report["findings"]] == ["folded"]
