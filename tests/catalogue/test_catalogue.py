"""The catalogue follows the lake, the views, jobs and the registry by itself."""

import json
import shutil

import pytest

from jobs_support import fill, write_job
from remote_lakes import RemoteLake
from reservoir.access.audit import read_audit
from reservoir.access.grants import Terms, grant
from reservoir.access.principal import OWNER
from reservoir.access.users import add_user, principal_named
from reservoir.errors import Forbidden, NotFound, ReservoirError
from reservoir.jobs.launch import launch
from reservoir.lake.table import Table
from reservoir.lineage import Node, record
from reservoir.upkeep.compaction import compact
from reservoir_connectors.cluster import local
from reservoir_connectors.cluster.overview import Overview
from reservoir_console.catalogue_reports import print_table_page
from reservoir_imp.catalogue import from_registry, refresh
from reservoir_imp.catalogue.graph import lineage_graph
from reservoir_imp.catalogue.profiles import profile_table
from reservoir_imp.catalogue.refresh import refresh_catalogue
from reservoir_imp.catalogue.sources import sources
from reservoir_imp.catalogue.tables import describe_table, list_tables
from reservoir_imp.entries import open_entries
from reservoir_imp.model import Source
from support import unique
from topics import Feed, field, nested, record_schema
from upkeep_support import append
from vaults import actions, write_model

MODEL = """
hubs: {plane: {key: tailnum, from: planes}}
satellites: {plane_details: {of: plane, from: planes, columns: [seats], materialize: true}}
"""


@pytest.fixture
def project(offline_project):
    return offline_project


def write_view(project, name, sql):
    (project.root / "views" / f"{name}.sql").write_text(sql)


def listed(project):
    return {table.name: table for table in list_tables(project, OWNER)}


def arrows(edges):
    return {f"{e.source.kind} {e.source.name} > {e.target.kind} {e.target.name}" for e in edges}


def test_tables_and_views_become_entries_without_values(project):
    fill(project, "people", who=["Ada"], home=[{"city": "Oslo"}])
    write_view(project, "names", "-- Everybody's\n-- name.\nselect who from people")
    with (project.root / "reservoir.toml").open("a") as settings:
        settings.write('[tables.people]\ndescription = "Our staff"\n')

    refresh_catalogue(project)

    assert sources(project) == [
        Source("names", ("who",), "Everybody's name."),
        Source("people", ("who", "home", "home.city"), "Our staff"),
    ]
    with open_entries(project) as entries:
        assert sorted(entries.ids("table")) == ["table:names", "table:people"]
        assert "Ada" not in repr(entries.get("table:people"))
    shutil.rmtree(project.root / "data/lake/people")
    refresh_catalogue(project)
    with open_entries(project) as entries:
        assert entries.ids("table") == []


def test_only_what_changed_is_read_again(project, monkeypatch):
    for name in "abc":
        fill(project, name, n=[1])
        write_view(project, f"of_{name}", f"from {name}")
    refresh_catalogue(project)
    fill(project, "b", n=[2])
    opened, open_table = [], Table.open
    monkeypatch.setattr(Table, "open", lambda self, *at: opened.append(self.name) or open_table(self, *at))

    refresh_catalogue(project)
    sources(project)

    assert opened == ["b"]


def test_a_view_follows_the_columns_and_freshness_of_what_it_reads(project):
    write_view(project, "outer", "from inner_view")
    write_view(project, "inner_view", "select * exclude (n) from t")
    assert listed(project) == {}
    fill(project, "t", n=[1], a=[1])
    assert listed(project)["outer"].types == {"a": "BIGINT"}

    fill(project, "t", n=[1], b=["x"])

    found = listed(project)
    assert found["outer"].types == {"a": "BIGINT", "b": "VARCHAR"}
    assert found["outer"].updated == found["t"].updated is not None


def test_compaction_does_not_make_a_table_look_fresh(project):
    for number in range(3):
        table = append(project, {"n": [number]})
    before = listed(project)["t"].updated

    compact(table, 0, thorough=True)
    assert (len(table.open().files), listed(project)["t"].updated) == (1, before)
    append(project, {"n": [4]})
    assert listed(project)["t"].updated > before


def test_schema_history_reaches_back_before_the_first_look(project):
    fill(project, "t", a=[1])
    fill(project, "t", a=[2], b=["x"])
    refresh_catalogue(project)
    fill(project, "t", a=[3])
    fill(project, "t", a=[0.5])

    assert [version.changes for version in describe_table(project, OWNER, "T").history] == [
        ("began with 1 column(s)",),
        ("added `b` (VARCHAR)",),
        ("changed `a` from BIGINT to DOUBLE",),
    ]


def test_what_is_broken_hides_only_itself(project):
    for name in ("sound", "torn"):
        fill(project, name, n=[1])
    commit = max((project.root / "data/lake/torn/_delta_log").glob("*.json"))
    content = commit.read_bytes()
    commit.write_text("{rubbish")
    write_view(project, "a_wrong", "select nothing from sound")
    write_view(project, "circle", "from circle")
    write_view(project, "right", "from sound")
    write_model(project, "hubs: [")
    (project.root / "jobs/bad.yml").write_text("steps: [")

    assert list(listed(project)) == ["right", "sound"]
    with pytest.raises(ReservoirError, match=r"views/a_wrong.sql is wrong"):
        describe_table(project, OWNER, "a_wrong")
    with pytest.raises(NotFound, match="Did you mean `sound`"):
        describe_table(project, OWNER, "suond")
    commit.write_bytes(content)
    assert describe_table(project, OWNER, "torn").rows == 1


def test_lineage_runs_from_files_through_the_vault_and_jobs(project, capsys):
    fill(project, "planes", "planes.csv", tailnum=["N1"], seats=[100])
    write_model(project, MODEL)
    actions(project)
    write_view(project, "big", "from sat_plane_details_current where seats > 50")
    steps = "steps: {s: {description: Seats in all., sql: select sum(seats) as n from big, into: seats}}"
    launch(project, write_job(project, f"description: Fleet figures.\n{steps}", name="fleet"), progress=False)

    seats, big = (describe_table(project, OWNER, name) for name in ("seats", "big"))

    assert arrows(seats.upstream) == {
        "file planes.csv > table planes",
        "table planes > view sat_plane_details",
        "view sat_plane_details > view sat_plane_details_current",
        "view sat_plane_details_current > view big",
        "view big > job fleet",
        "job fleet > table seats",
    }
    assert arrows(big.downstream) == {"view big > job fleet", "job fleet > table seats"}
    assert seats.description == "Seats in all.\nFleet figures."
    assert listed(project)["dim_plane"].reads == ("hub_plane", "sat_plane_details")
    print_table_page(seats)
    assert "view big -> job fleet" in capsys.readouterr().out


def test_lineage_drops_what_no_longer_holds(project):
    for name in "ab":
        fill(project, name, f"old_{name}.csv", n=[1])
    for name in "ab":
        launch(project, write_job(project, f"steps: {{s: {{sql: from {name}, into: c}}}}"), progress=False)
    shutil.rmtree(project.root / "data/lake/a")
    shutil.rmtree(project.root / "data/lake/b")
    for number in range(5):
        fill(project, "b", f"{number}.csv", n=[1])

    assert arrows(lineage_graph(project, OWNER).edges) == {
        "file 0.csv and 4 more > table b",
        "table b > job job",
        "job job > table c",
    }


def test_values_and_counts_show_only_to_those_who_may_see_them_all(project):
    fill(project, "pay", "pay.csv", who=["Ada", "Bob"], salary=[10, 20], bank=["x", "y"])
    terms = {
        "masked": Terms(columns=("who", "salary"), masks=("salary",)),
        "some": Terms(where="salary > 10"),
    }
    for user in ("masked", "some", "nobody"):
        add_user(project, OWNER, user)
    for user, each in terms.items():
        grant(project, OWNER, user, "pay", each)

    masked, some, nobody = (
        describe_table(project, principal_named(project, user), "pay")
        for user in ("masked", "some", "nobody")
    )

    assert (masked.rows, [part.name for part in masked.profile.columns]) == (2, ["who"])
    assert [(page.rows, page.profile, page.readable) for page in (some, nobody)] == [
        (None, None, True),
        (None, None, False),
    ]
    assert (len(nobody.columns), nobody.owners, nobody.upstream) == (3, ["owner"], [])
    assert [(e.user, e.detail) for e in read_audit(project, OWNER, action="profile")] == [("masked", "who")]
    assert profile_table(project, principal_named(project, "masked"), "pay") == masked.profile
    for user in ("some", "nobody"):
        with pytest.raises(Forbidden):
            profile_table(project, principal_named(project, user), "pay")


def test_a_remote_lake_is_followed_and_profiled(s3, tmp_path, monkeypatch):
    monkeypatch.setattr(refresh, "REMOTE_PAUSE", 0)
    project = RemoteLake.on(s3).project(tmp_path)
    fill(project, "t", n=[1])
    assert describe_table(project, OWNER, "t").profile.rows == 1

    fill(project, "t", n=[2], word=["x"])

    page = describe_table(project, OWNER, "t")
    assert (page.rows, len(page.history), page.profile.columns[0].max) == (2, 2, 2)


def test_a_removed_sink_leaves_the_lineage(project):
    config = {"connector.class": "FileStreamSink", "topics": "orders", "file": "out.txt"}
    (project.root / "connectors/out.json").write_text(json.dumps({"name": "out", "config": config}))
    record(project, Node("topic", "orders"), Node("connector", "out"))
    assert arrows(lineage_graph(project, OWNER).edges) == {"topic orders > connector out"}

    local.remove(Overview.take(project), "out")

    assert lineage_graph(project, OWNER).edges == []


def test_a_topic_is_listed_with_its_docs_before_and_after_a_table_stores_it(make_project, monkeypatch):
    monkeypatch.setattr(refresh, "REMOTE_PAUSE", 0)
    monkeypatch.setattr(from_registry, "RECHECK_SECONDS", 0)
    topic = unique("orders")
    project = make_project(f'[persist]\ntopics = ["{topic}"]')
    feed = Feed(project, topic)
    first = {**record_schema(id=field("long", doc="Its number")), "doc": "What was sold"}
    buyer = field(["null", nested("Buyer", city=field("string", doc="Where to"))], default=None)
    second = {**record_schema(id=field("long", doc="Its number"), buyer=buyer), "doc": "What was sold"}
    feed.send({"id": 1}, schema=first)
    record(project, Node("connector", "shop"), Node("topic", topic))
    record(project, Node("topic", topic), Node("connector", "archive"))

    assert sources(project) == [Source(topic, ("id",), "What was sold\n\nIts number")]
    assert describe_table(project, OWNER, topic).kind == "topic"
    feed.send({"id": 2, "buyer": {"city": "Oslo"}}, schema=second)
    feed.persist()

    page = describe_table(project, OWNER, topic)
    assert (page.kind, page.rows, page.nested[0].description) == ("table", 2, "Where to")
    assert [version.changes for version in page.registry][1] == (
        "added `buyer` (null or record)",
        "added `buyer.city` (string)",
    )
    assert arrows(page.upstream) == {f"connector shop > topic {topic}", f"topic {topic} > table {topic}"}
    assert f"topic {topic} > connector archive" in arrows(page.downstream)
