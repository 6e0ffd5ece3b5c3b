import json
import urllib.request

import pytest

import reservoir
from support import FREE_PORTS, run_cli, wait_until

COUNTS = {"flights": 336_776, "planes": 3322, "airports": 1458, "airlines": 16, "weather": 26_115}
VAULT = {"hub_plane": 4043, "hub_airport": 107, "link_flight": 336_776}


def demo(folder, java):
    hidden = {} if java else {"PATH": str(folder), "JAVA_HOME": ""}
    return run_cli(folder, "demo", folder, env=FREE_PORTS | hidden)


def check_tables(folder):
    project = reservoir.open(folder)

    def rows(sql):
        return project.sql(sql, committed=True).to_pylist()

    assert {table: rows(f"select count(*) n from {table}")[0]["n"] for table in COUNTS} == COUNTS
    months = rows("select _period, count(*) n from flights group by 1 order by 1")
    assert (len(months), months[-1]) == (13, {"_period": "2014-01", "n": 88})
    types = {
        (table, column["column_name"]): column["column_type"]
        for table in COUNTS
        for column in rows(f"describe {table}")
    }
    assert {types["flights", "dep_delay"], types["planes", "speed"], types["airports", "alt"]} == {"BIGINT"}
    assert {types["weather", "temp"], types["weather", "pressure"], types["airports", "lat"]} == {"DOUBLE"}
    real = "from {} where record_source <> 'ghost'"
    assert {view: rows(f"select count(*) n {real.format(view)}")[0]["n"] for view in VAULT} == VAULT
    assert rows(f"select count(*) n {real.format('link_flight')} and plane_hk = repeat('0', 32)") == [
        {"n": 2512}
    ]
    assert project.lake.existing("link_flight").facts.is_view
    assert len((folder / "vault" / "flights.yml").read_text().splitlines()) < 50
    return project


@pytest.mark.parametrize("java", [True, False])
def test_the_demo_stores_the_five_tables_once_whichever_route_came_first(tmp_path, java):
    first = demo(tmp_path, java)
    assert "American Airlines" in first.stdout
    assert "meteorology" in first.stdout.partition("imp search")[2]
    assert ("Going without Kafka" in first.stderr) != java
    assert ("up --detach" in first.stdout, "load in/flights" in first.stdout) == (java, not java)

    runs = [first, demo(tmp_path, not java), demo(tmp_path, java)]
    assert len({run.stdout.partition("What to try next")[0] for run in runs}) == 1  # the rest depends on PATH

    project = check_tables(tmp_path)
    assert project.lake.existing("flights").facts.writer == ("topic flights" if java else "load")
    counted = "select count(*) filter (dep_delay > 60), count(*) filter (dep_delay > 300) from flights"
    late, long = (column[0].as_py() for column in project.sql(counted, committed=True).columns)
    assert project.sql("select sum(late) from late_by_airline", committed=True)[0][0].as_py() == late
    assert not java or len(project.sql("from long_delays", committed=True)) == long


def test_under_up_a_dropped_file_reaches_http_and_then_the_lake(offline_project):
    root = offline_project.root
    (root / "in").mkdir()
    config = {"connector.class": "FolderSource", "input.path": "in", "topic": "Shop.Orders"}
    (root / "connectors" / "orders.json").write_text(json.dumps({"name": "orders", "config": config}))
    run_cli(root, "up", "--detach", env=FREE_PORTS | {"RESERVOIR_PERSIST_COMMIT_INTERVAL": "1h"})
    try:
        env = dict(line.split("=", 1) for line in run_cli(root, "env").stdout.splitlines())
        (root / "in" / "a.csv").write_text("id\n1\n2\n")
        wait_until(
            lambda: (
                "2" in run_cli(root, "query", "select max(id) from shop_orders", env=env, check=False).stdout
            )
        )
        request = urllib.request.Request(
            f"{env['RESERVOIR_CONSOLE_URL']}/api/query",
            json.dumps({"sql": "select sum(id) as total from shop_orders"}).encode(),
            {"Authorization": f"Bearer {env['RESERVOIR_TOKEN']}", "Content-Type": "application/json"},
        )
        with urllib.request.urlopen(request) as answer:
            assert json.load(answer) == [{"total": 3}]
        wait_until(lambda: "Shop.Orders" in run_cli(root, "logs", "persister").stdout)
    finally:
        run_cli(root, "down")

    assert offline_project.sql("from shop_orders", committed=True)["id"].to_pylist() == [1, 2]
