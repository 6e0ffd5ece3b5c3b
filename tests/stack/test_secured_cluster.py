"""A whole stack as the guest of a cluster that takes only TLS and a SCRAM password."""

import json

import pytest
from confluent_kafka.admin import (
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from certificates import write_certificate
from reservoir.project import open_project
from reservoir_deploy.broker import Broker
from reservoir_deploy.fencing import SERVER_PROPERTIES
from reservoir_deploy.scaffold import init_project
from reservoir_deploy.stack import running
from support import FREE_PORTS, free_port, run_cli, unique, wait_until

PASSWORD = "correct horse"
LARGE = """
when: {streaming: {commit_interval: 200ms}}
steps:
  large: {sql: select id from orders where total > 10, into: large_orders}
"""


class SecuredBroker(Broker):
    """Its second listener is the one under test. The first only serves to add the user."""

    def __init__(self, folder):
        super().__init__(init_project(folder))
        self.secure_port, self.certificate = free_port(), folder / "broker.pem"
        write_certificate(self.certificate)

    def _properties(self):
        files = super()._properties()
        server, secure = files[SERVER_PROPERTIES], f",SECURE://127.0.0.1:{self.secure_port}"
        server["listeners"] += secure
        server["advertised.listeners"] += secure
        server["listener.security.protocol.map"] += ",SECURE:SASL_SSL"
        own = {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.certificate,
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "scram-sha-512.sasl.jaas.config": "org.apache.kafka.common.security.scram.ScramLoginModule required;",
        }
        server |= {f"listener.name.secure.{key}": value for key, value in own.items()}
        return files


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    broker = SecuredBroker(tmp_path_factory.mktemp("secured"))
    process = broker.start(free_port())
    wait_until(lambda: broker.answers() or process.poll() is not None, timeout=120)
    assert process.poll() is None, broker.log.read_text()
    scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
    admin = AdminClient(broker.client_config())
    admin.alter_user_scram_credentials([UserScramCredentialUpsertion("guest", scram, PASSWORD.encode())])[
        "guest"
    ].result()
    yield broker
    process.kill()


def guest(root, broker, password=PASSWORD, trusted=None):
    root.mkdir()
    (root / "reservoir.toml").write_text(f"""
        [project]
        name = "{unique("guest")}"
        [kafka]
        bootstrap_servers = "127.0.0.1:{broker.secure_port}"
        [kafka.client]
        "security.protocol" = "SASL_SSL"
        "sasl.mechanisms" = "SCRAM-SHA-512"
        "sasl.username" = "guest"
        "sasl.password" = "{password}"
        "ssl.ca.location" = "{trusted or broker.certificate}"
        [registry]
        builtin = true
        [persist]
        topics = ["orders"]
        commit_interval = "200ms"
        [imp.folders]
        sales = "notes"
    """)
    return init_project(root)


def test_every_role_works_through_sasl_and_tls(secured, tmp_path, monkeypatch):
    for name, value in FREE_PORTS.items():
        monkeypatch.setenv(name, value)
    root = guest(tmp_path / "guest", secured).root
    for folder in ("in", "notes"):
        (root / folder).mkdir()
    (root / "in" / "monday.csv").write_text("id,total\n1,9\n2,25\n")
    (root / "notes" / "refunds.txt").write_text("Refunds take a fortnight.")
    config = {"connector.class": "FolderSource", "input.path": "in", "topic": "orders"}
    (root / "connectors" / "orders.json").write_text(json.dumps({"name": "orders", "config": config}))
    project = open_project(root)

    def stored(table):
        done = run_cli(
            root, "query", f"select id from {table}", "--committed", "--format", "json", check=False
        )
        return done.returncode == 0 and sorted(row["id"] for row in json.loads(done.stdout))

    with running(project):
        assert wait_until(lambda: stored("orders")) == [1, 2]
        (root / "jobs" / "large.yml").write_text(LARGE)
        assert wait_until(lambda: stored("large_orders")) == [2]
        assert project.sql("select count(*) as n from orders").to_pylist() == [{"n": 2}]
        wait_until(lambda: project.search("fortnight").hits)
        wait_until(lambda: project.cluster().has_members("faust._marketplace"))
        assert json.loads(run_cli(root, "status", "--json").stdout)["problems"] == []

    assert not any(PASSWORD in log.read_text() for log in (root / "data" / "logs").iterdir())


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [("password", "Authentication failed"), ("certificate", "certificate verify failed")],
)
def test_a_wrong_password_or_an_untrusted_broker_is_named(secured, tmp_path, mistake, cause):
    write_certificate(other := tmp_path / "other.pem")
    wrong = {"password": "wrong horse"} if mistake == "password" else {"trusted": other}
    root = guest(tmp_path / "guest", secured, **wrong).root

    done = run_cli(root, "persist", "orders", "--until-caught-up", check=False)

    assert done.returncode == 1
    assert cause in done.stderr
    assert "horse" not in done.stderr
