import csv
import io
import json
import random
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

import reservoir
from reservoir import ReservoirError, loading
from reservoir.access.principal import OWNER
from reservoir.query.engine import run_query
from reservoir.query.formats import csv_chunks, json_chunks
from reservoir_deploy.scaffold import init_project
from support import run_cli

START = datetime(2020, 1, 1, tzinfo=UTC)
TIMES = [START + timedelta(hours=7 * number, microseconds=999) for number in range(100)]
EVENTS = pa.table(
    {
        "id": range(100),
        "seen": TIMES,
        "local": [moment.replace(tzinfo=None) for moment in TIMES],
        "day": [moment.date() if number % 9 else None for number, moment in enumerate(TIMES)],
    }
)


def load(project, table, rows, **options):
    pq.write_table(rows, path := project.root / f"{table}-{time.time_ns()}.parquet")
    loading.load(project, loading.find_inputs(str(path), {}), table, **options)


def values(project, sql):
    return [tuple(row.values()) for row in project.sql(sql).to_pylist()]


@pytest.fixture
def project(tmp_path):
    made = init_project(tmp_path / "it's [an] odd* place")
    load(made, "events", EVENTS, event_time="seen", partition="day")
    return made


def test_filters_give_the_same_rows_as_on_the_whole_table(project):
    chance = random.Random(seed := 7)
    oracle = duckdb.connect()
    oracle.execute("set TimeZone = 'UTC'")
    oracle.register("events", EVENTS)

    def comparison():
        moment = chance.choice(TIMES) + timedelta(microseconds=chance.choice([-1, 0, 0, 1]))
        column, value = chance.choice(
            [
                ("seen", f"'{moment.isoformat()}'"),
                ("local", f"'{moment:%F %T.%f}'"),
                ("seen::date", f"'{moment:%F}'"),
                ("day", f"date '{moment:%F}'"),
                ("day", f"timestamp '{moment:%F %T}'"),
                ("id", str(chance.randrange(100))),
                ("id", f"{chance.randrange(100)}.5"),
            ]
        )
        operator = chance.choice(
            ["=", "<", "<=", ">", ">=", "<>", "is not distinct from", "is distinct from"]
        )
        return chance.choice(
            [f"{column} {operator} {value}"] * 6 + [f"{column} is null", "id in (3, 50, 97)"]
        )

    for _ in range(150):
        where = f" {chance.choice(['and', 'and', 'or', 'and not'])} ".join(
            comparison() for _ in range(chance.randint(1, 3))
        )
        sql = f"select id from events where {where} union all select -id from events where {comparison()} order by 1"
        assert values(project, sql) == oracle.sql(sql).fetchall(), (seed, sql)


@pytest.mark.parametrize(
    "sql",
    [
        "select count(*) from events where seen >= '2020-01-10' and seen < '2020-01-11'",
        "select count(*) from events where seen::date = '2020-01-10'",
        "select count(*) from events where local between '2020-01-10' and timestamp '2020-01-10' + interval 1 day",
        "select count(*) from events where _period = '2020-01-10'",
        "select count(*) from renamed where moment > '2020-01-10' and date_trunc('day', moment) = '2020-01-10'",
        "select count(*) from events a join events b using (seen) where date_trunc('day', a.seen) = '2020-01-10'",
    ],
)
def test_a_filter_on_time_opens_no_file_of_a_distant_period(project, sql):
    (project.root / "views" / "renamed.sql").write_text("select seen as moment from events")
    for file in project.root.glob("data/lake/events/_period=*/*"):
        if not "2020-01-09" <= file.parent.name[8:] <= "2020-01-11":
            file.write_bytes(b"gone")

    assert values(project, sql) == [(4,)]


def test_files_that_the_log_does_not_name_are_never_read(project):
    file = next(project.root.glob("data/lake/events/_period=*/*"))
    file.with_name("orphan.parquet").write_bytes(file.read_bytes())

    assert values(project, "select count(*) from events") == [(100,)]


def test_views_build_on_each_other_and_a_broken_one_harms_no_other(project):
    views = project.root / "views"
    (views / "Early.sql").write_text("\ufeff-- the first days\r\nselect * from events where id < 10;\r\n")
    (views / "early_count.sql").write_text("select count(*) as n from EARLY")
    (views / "broken.sql").write_text("select nothing from events")
    (views / "circle.sql").write_text("select * from circle")

    assert values(project, "select n from early_count") == [(10,)]
    assert ("early_count",) in values(project, "show tables")
    with pytest.raises(ReservoirError, match=r"(?s)views/broken.sql.*nothing"):
        project.sql("from broken")
    with pytest.raises(ReservoirError, match="circle depends on itself"):
        project.sql("from circle")


def test_other_statements_work_too(project):
    assert values(project, "describe events")[0][:2] == ("id", "BIGINT")
    assert values(project, "pivot (select id % 2 as odd from events) on odd using count(*)") == [(50, 50)]
    assert values(project, "select 1; create macro twice(x) as 2 * x; select twice(max(id)) from events") == [
        (198,)
    ]


def test_time_travel_goes_by_version_or_time_within_the_history(project, monkeypatch):
    version, between = project.lake.existing("events").version, datetime.now(UTC)
    time.sleep(0.01)
    load(project, "events", pa.table({"id": [100], "seen": [START], "more": ["x"]}))

    assert values(
        project, f"select count(*), (select count(*) from events) from events at (version => {version})"
    ) == [(100, 101)]
    assert values(
        project, f"select count(e.id) from events e at (timestamp => '{between}'::timestamptz) where id < 5"
    ) == [(5,)]
    assert values(project, "select count(more) from events at (timestamp => now())") == [(1,)]
    for moment in ("version => 99", "timestamp => '2001-01-01'"):
        with pytest.raises(ReservoirError, match="has no version at"):
            project.sql(f"from events at ({moment})")

    monkeypatch.setenv("RESERVOIR_LAKE_HISTORY", "0s")
    with pytest.raises(ReservoirError, match=r"within `lake\.history`"):
        reservoir.open(project.root).sql(f"from events at (version => {version})")


def test_a_table_with_deletion_vectors_is_refused(project):
    DeltaTable(project.lake.table("events").folder.uri).alter.set_table_properties(
        {"delta.enableDeletionVectors": "true"}
    )

    with pytest.raises(ReservoirError, match="deletionVectors"):
        project.sql("from events")


def test_json_spells_every_type_as_documented(offline_project):
    sql = """
        select 1 as a, 2 as a, 1.50 as price, sum(3) as total, 0.1::double as f, 'nan'::double as nan, null as nothing,
            ['-inf'::float] as deep, '\\x00\\xff'::blob as raw, date '2020-01-02' as d, 'é"\n' as "it's",
            timestamptz '2020-01-02 03:04:05.6+01' as zoned, {'at': timestamp '2020-01-02 03:04:05'} as local,
            map {1: 2.0} as lookup, time '01:02:03' as clock
    """

    assert json.loads(run_cli(offline_project.root, "query", sql, "--format", "json").stdout) == [
        {
            "a": 1,
            "a__2": 2,
            "price": "1.50",
            "total": 3,
            "f": 0.1,
            "nan": "NaN",
            "nothing": None,
            "deep": ["-Infinity"],
            "raw": "AP8=",
            "d": "2020-01-02",
            "it's": 'é"\n',
            "zoned": "2020-01-02T02:04:05.6Z",
            "local": {"at": "2020-01-02T03:04:05"},
            "lookup": {"1": "2.0"},
            "clock": "01:02:03",
        }
    ]


@pytest.mark.parametrize("count", [0, 120_000])
def test_json_is_one_array_however_many_rows(offline_project, count):
    answer = run_cli(offline_project.root, "query", f"from range({count})", "--format", "json")

    assert json.loads(answer.stdout) == [{"range": number} for number in range(count)]


def test_text_stays_text_in_csv_and_on_the_terminal(offline_project):
    sql = """select '=1+1' as "@x", '-2+cmd|x' b, '+49 30 123' c, -5 d, 'a,"b"\n' e, '' f, null g, [1] h, chr(27) i"""

    marked, verbatim = (
        run_cli(offline_project.root, "query", sql, "--format", "csv", *more).stdout
        for more in ([], ["--verbatim"])
    )

    assert list(csv.reader(io.StringIO(marked))) == [
        ["'@x", *"bcdefghi"],
        ["'=1+1", "'-2+cmd|x", "+49 30 123", "-5", 'a,"b"\n', "", "", "[1]", "\x1b"],
    ]
    assert verbatim == marked.replace("'", "")
    assert "\x1b" not in run_cli(offline_project.root, "query", sql).stdout


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("select * from event", "Did you mean `events`"),
        ("select idd from events", '"idd" not found'),
        ("selec 1", "syntax error"),
        ("select 'x'::int from events", "Could not convert"),
        (" -- nothing", "The query is empty"),
        ("from events_current", "no keys"),
    ],
)
def test_a_bad_query_gets_one_message(project, sql, message):
    failed = run_cli(project.root, "query", sql, "--format", "json", check=False)

    assert (failed.returncode, failed.stdout) == (1, "")
    assert message in failed.stderr
    assert "Traceback" not in failed.stderr


def test_a_cte_may_be_named_after_the_table_that_it_reads(project):
    (project.root / "views").mkdir(exist_ok=True)
    (project.root / "views/few.sql").write_text("with events as (from events where id < 3) from events")

    assert values(project, "with events as (from events where id = 3) select id from events") == [(3,)]
    assert values(project, "select count(*) from few") == [(3,)]
    with pytest.raises(ReservoirError, match="WITH RECURSIVE"):
        project.sql("with steps as (select 1 union all from steps) from steps")


def test_a_table_named_like_one_of_duckdbs_own_views_is_the_one_that_is_read(project):
    load(project, "pg_settings", pa.table({"name": ["ours"]}))
    (project.root / "views").mkdir(exist_ok=True)
    (project.root / "views/names.sql").write_text("select name from pg_settings")

    assert values(project, "select name from PG_SETTINGS") == values(project, "from names") == [("ours",)]
    assert values(project, "select count(*) > 0 from pg_type") == [(True,)]


def test_a_name_with_an_at_sign_is_only_unknown(project):
    with pytest.raises(ReservoirError, match="no table or view named events@home"):
        project.sql('from "events@home"')


@pytest.mark.parametrize("chunks", [json_chunks, csv_chunks])
def test_an_error_after_the_first_rows_is_one_message_too(offline_project, chunks):
    sql = "select if(range < 900000, 1, error('late')) from range(1000000)"

    with pytest.raises(ReservoirError, match=r"late$"), run_query(offline_project, sql, OWNER) as result:
        list(chunks(result.relation))


@pytest.mark.parametrize("damage", ["missing", "cut short", "overwritten"])
def test_a_damaged_file_fails_the_query_and_names_the_check(project, damage):
    file = next(Path(project.lake.folder.uri).glob("events/*/*.parquet"))
    content = file.read_bytes()
    file.unlink()
    if damage != "missing":
        file.write_bytes(content[:9] if damage == "cut short" else content[:4] + b"\xff" * 56 + content[60:])

    with pytest.raises(ReservoirError, match="reservoir table verify events"):
        project.sql("select sum(id) from events")


def test_in_csv_empty_bytes_differ_from_null_and_a_tuple_is_json(offline_project):
    sql = r"select ''::blob a, null::blob b, '\xF8'::blob c, row(1, 'x') d"

    with run_query(offline_project, sql, OWNER) as result:
        assert b"".join(csv_chunks(result.relation)) == b'a,b,c,d\n"",,+A==,"[1,""x""]"\n'
