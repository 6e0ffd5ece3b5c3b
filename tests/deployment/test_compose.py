"""What `docker-compose.yml` promises, read from `docker compose config`."""

import re
import tomllib

import javaproperties
import pytest

from deploy_files import DOCKERFILE, OUR_IMAGE, ROOT, compose_file, roles_in
from reservoir.plugins import plugins
from reservoir_deploy import broker
from reservoir_deploy.alone import STOP_LIMIT


@pytest.fixture
def compose():
    return compose_file("demo", "spark")


@pytest.fixture
def services(compose):
    return compose["services"]


def test_every_role_is_a_service_of_its_name(compose):
    commands = {name: service["command"] for name, service in roles_in(compose).items()}

    assert commands == {name: ["reservoir", "run", name] for name in plugins("roles")}


def test_the_demo_and_spark_start_only_with_their_profiles(services):
    assert services.keys() - compose_file()["services"] == {"demo", "spark", "spark-master", "spark-worker"}


def test_images_are_pinned_and_ours_is_never_pulled(services):
    images = {*re.findall(r"(?m)^FROM (\S+)", DOCKERFILE), *(each["image"] for each in services.values())}

    assert all(re.fullmatch(r"(apache/)?\w+:\d+\.\d+[\w.-]*", image) for image in images - {OUR_IMAGE})
    assert {each["pull_policy"] for each in services.values() if each["image"] == OUR_IMAGE} == {"never"}
    assert [name for name, each in services.items() if "build" in each] == ["setup"]


def test_no_container_has_privileges(services):
    for service in services.values():
        assert service["user"].partition(":")[0] not in ("0", "root")
        assert (service["cap_drop"], service["security_opt"]) == (["ALL"], ["no-new-privileges:true"])
        assert not service.keys() & {"privileged", "cap_add", "pid", "ipc", "devices"}
        assert {mount["type"] for mount in service.get("volumes", [])} <= {"volume"}


def test_whatever_keeps_running_is_checked_and_given_time_to_stop(services):
    for service in services.values():
        assert ("healthcheck" in service) == (service["restart"] == "unless-stopped")
        assert service["stop_grace_period"] == "1m0s"
    assert STOP_LIMIT < 60


def test_ports_are_published_on_loopback_and_only_where_a_password_is_needed(compose, services):
    published = {name: each["ports"] for name, each in services.items() if "ports" in each}
    hidden = {name for name, each in services.items() if list(each.get("networks", [])) == ["private"]}

    assert {port["host_ip"] for ports in published.values() for port in ports} == {"127.0.0.1"}
    assert published.keys() == {"kafka", "postgres", "registry", "sql", "console"}
    assert hidden == {"namenode", "datanode", "search", "spark", "spark-master", "spark-worker"}
    assert compose["networks"]["private"]["internal"]


def test_another_port_on_the_host_is_also_the_one_that_clients_are_told():
    moved = compose_file(KAFKA_PORT="19093", CONSOLE_PORT="18080")

    assert moved["services"]["kafka"]["ports"][0]["published"] == "19093"
    assert "HOST://127.0.0.1:19093" in moved["configs"]["kafka"]["content"]
    assert moved["services"]["console"]["environment"]["RESERVOIR_ACCESS_URL"] == "http://127.0.0.1:18080"


def test_the_file_holds_no_password(compose, services):
    settings = [
        f"{key}={value}" for each in services.values() for key, value in each.get("environment", {}).items()
    ]
    text = "\n".join([*settings, compose["configs"]["kafka"]["content"]])

    given = re.findall(r'(?:PASSWORD\w*=|password="|user_\w+="|://\w+:(?=\S+@))(.{21})', text)

    assert len(given) > 30
    assert all(re.match(r"(\$\{directory:)?/secrets/", value) for value in given)


def test_volumes_of_our_image_are_writable_and_secrets_are_not(services):
    made = " ".join(re.findall(r"install -d .*", DOCKERFILE)).split()
    for name, service in services.items():
        for mount in service.get("volumes", []):
            assert mount.get("read_only", False) == (mount["source"].endswith("-secrets") and name != "setup")
            assert service["image"] != OUR_IMAGE or mount["target"] in [*made, "/home/reservoir"]
    for server in ("namenode", "datanode"):
        assert services[server]["volumes"][0] in services["setup"]["volumes"]


def test_the_roles_that_scale_have_nothing_that_two_copies_would_fight_over(services):
    for name in ("persister", "connect", "marketplace"):
        assert not services[name].keys() & {"ports", "container_name", "hostname"}


def test_servers_sync_and_keep_what_they_are_given(compose, services):
    kafka = javaproperties.loads(compose["configs"]["kafka"]["content"])
    local = {key: str(value) for key, value in broker._PROPERTIES.items()}

    assert {key for key in local if kafka.get(key) != local[key]} == {
        "inter.broker.listener.name",
        "listener.security.protocol.map",
        "log.dirs",
    }
    assert (kafka["log.flush.interval.messages"], kafka["log.retention.ms"]) == ("1", "-1")
    assert "dfs.datanode.synconclose</name><value>true<" in compose["configs"]["hadoop"]["content"]
    assert "--wal_level=logical" in services["postgres"]["command"]


def test_the_build_sees_every_package_and_nothing_else():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    extras = re.search(r"/source\[(.*?)\]", DOCKERFILE)[1].split(",")

    assert rules[0] == "*"
    assert {rule[1:] for rule in rules if rule.startswith("!")} == {
        *packages,
        *("pyproject.toml", "constraints.txt", "README.md", "LICENSE"),
    }
    assert set(extras) == project["project"]["optional-dependencies"].keys() - {"dev"}
