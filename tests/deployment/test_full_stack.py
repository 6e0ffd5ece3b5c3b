"""The whole of `docker-compose.yml`, run as processes. `slow_profiles.py` covers its profiles, and a crash."""

import io
import json
import re
import tarfile

import httpx2
import psycopg
import pytest
from confluent_kafka import Producer

from compose_stack import Stack
from deploy_files import OUR_IMAGE, compose_file
from support import wait_until

CONNECTOR = {
    "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
    "database.hostname": "127.0.0.1",
    "database.user": "source",
    "database.password": "${directory:/secrets/postgres:source}",
    "database.dbname": "source",
    "topic.prefix": "shop",
}
VAULT = """
hubs:
  customer: {key: id, from: shop_public_customers}
satellites:
  customer_details: {of: customer, from: shop_public_customers, columns: [name, hometown]}
"""


def archive(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, text in files.items():
            (entry := tarfile.TarInfo(name)).size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


@pytest.mark.timeout(900)
def test_a_change_in_postgresql_reaches_hdfs_the_vault_and_the_marketplace(monkeypatch):
    monkeypatch.setenv("RESERVOIR_PERSIST_COMMIT_INTERVAL", "1s")
    monkeypatch.setenv("RESERVOIR_MONITORING_SCRAPER", "metrics")
    with Stack(compose_file()) as stack:
        stack.up(persister=2)
        console = stack["console"]
        secrets = {path: path.read_text() for path in stack.folder.glob("volumes/*-secrets/*")}
        variables = json.loads(console.output("reservoir", "env", "--json"))
        web = httpx2.Client(
            base_url=f"http://{stack.published('console')}",
            headers={"Authorization": f"Bearer {variables['RESERVOIR_TOKEN']}"},
            trust_env=False,
            timeout=120,
        )

        def database(user, name=None):
            password = (stack.volume("postgres-secrets") / user).read_text()
            url = f"postgresql://{user}:{password}@{stack.published('postgres')}/{name or user}"
            return psycopg.connect(url, autocommit=True)

        def found(text):
            return [hit["id"] for hit in web.get("/api/search", params={"q": text}).json().get("hits", [])]

        with database("source") as shop:
            shop.execute("create table customers (id int primary key, name text, hometown text)")
            shop.execute("insert into customers values (1, 'Ada', 'London'), (2, 'Bob', 'Leeds')")
            config = json.loads(console.translate(json.dumps({**CONNECTOR, "database.port": "5432"})))
            files = {"connectors/shop.json": json.dumps({"config": config}), "vault/shop.yml": VAULT}
            console.output("tar", "-x", stdin=archive(files))
            wait_until(lambda: stack.rows("select count(*) from shop_public_customers") == ["2"], 240)
            shop.execute("insert into customers values (3, 'Cy', 'York')")
            shop.execute("update customers set hometown = 'Paris' where id = 1")
            shop.execute("delete from customers where id = 2")

        producer = Producer(
            {
                "bootstrap.servers": stack.published("kafka"),
                "security.protocol": "SASL_PLAINTEXT",
                "sasl.mechanism": "PLAIN",
                "sasl.username": "reservoir",
                "sasl.password": variables["RESERVOIR_KAFKA_SASL_PASSWORD"],
            }
        )
        producer.produce("clicks", b'{"page": "home"}')
        assert producer.flush(120) == 0

        current = "select id, name, hometown from shop_public_customers_current order by id"
        wait_until(lambda: stack.rows(current, "--committed") == ["1,Ada,Paris", "3,Cy,York"], 240)
        assert stack.rows("select id, hometown, is_deleted from dim_customer order by id", "--committed") == [
            "1,Paris,false",
            "2,,true",
            "3,York,false",
        ]
        wait_until(lambda: "table:shop_public_customers" in found("hometown"), 240)
        wait_until(lambda: stack.rows("select page from clicks", "--committed") == ["home"], 240)
        with psycopg.connect(variables["RESERVOIR_SQL_URL"], autocommit=True) as sql_port:
            assert sql_port.execute("select page from clicks").fetchall() == [("home",)]

        # Each part lies in its own server, and not in the project's folder.
        query = "op=LISTSTATUS&user.name=reservoir"
        listing = f"http://127.0.0.1:{stack.ports['9870']}/webhdfs/v1/reservoir/shop_public_customers?{query}"
        assert "_delta_log" in httpx2.get(listing, trust_env=False, timeout=120).text
        search = f"http://127.0.0.1:{stack.ports['9200']}/*-marketplace/_search?q=hometown"
        elastic = ("elastic", (stack.volume("search-secrets") / "password").read_text())
        assert httpx2.get(search, auth=elastic, trust_env=False, timeout=120).json()["hits"]["hits"]
        assert httpx2.get(search, trust_env=False, timeout=120).status_code == 401
        with database("reservoir") as store:
            assert "shop_public_customers" in str(store.execute("select * from lineage").fetchall())
        with pytest.raises(psycopg.OperationalError, match="permission denied"):
            database("source", "reservoir")
        data = stack.volume("project") / "data"
        assert not any((data / name).exists() for name in ("lake", "state.db", "kafka", "marketplace/index"))

        assert httpx2.get(console.output("reservoir", "link").strip(), trust_env=False, timeout=120).cookies
        keda = console.output("reservoir", "access", "user", "add", "metrics").strip()
        metrics = web.get("/metrics?part=scaling", headers={"Authorization": f"Bearer {keda}"}).text
        for role in ("persister", "connect", "marketplace"):
            assert re.search(rf'(?m)^reservoir_workers_wanted\{{role="{role}"\}} [1-9]', metrics)

        stack["setup"].start()
        stack["setup"].await_ready()
        assert {path: path.read_text() for path in secrets} == secrets

        statuses = stack.stop()
        ours = {label for label, each in stack.containers.items() if each.service["image"] == OUR_IMAGE}
        assert {label: statuses[label] for label in ours} == dict.fromkeys(ours, 0)
        assert None not in statuses.values()
        assert b"console is not running" in console.run("reservoir", "link").stderr
        assert (stack.volume("kafka") / ".kafka_cleanshutdown").exists()
        logs = "".join(each.log.read_text(errors="replace") for each in stack.containers.values())
        assert [path for path, secret in secrets.items() if secret in logs] == []
