"""The manifests, as `kustomize build` gives them."""

import re

import kubernetes_validate
import pytest

from deploy_files import compose_file, manifests, ports_of, roles_in
from reservoir.settings import read_settings
from reservoir_deploy.alone import STOP_LIMIT
from reservoir_deploy.scaling.demand import SCALED


def of_kind(kind):
    return {each["metadata"]["name"]: each for each in manifests() if each["kind"] == kind}


@pytest.fixture
def pods():
    return {name: each["spec"]["template"]["spec"] for name, each in of_kind("Deployment").items()}


def environment(container):
    maps = [of_kind("ConfigMap")[each["configMapRef"]["name"]]["data"] for each in container["envFrom"]]
    own = {each["name"]: each["value"] for each in container.get("env", [])}
    return {name: value for each in (*maps, own) for name, value in each.items()}


def test_they_fit_the_published_schemas():
    core = [each for each in manifests() if not each["apiVersion"].startswith("keda.sh/")]

    for each in core:
        kubernetes_validate.validate(each, "1.35", strict=True)
    assert len(core) > 15


def test_roles_commands_and_settings_are_those_of_the_compose_file(pods):
    services = roles_in(compose_file())

    assert {name: pod["containers"][0]["command"] for name, pod in pods.items()} == {
        name: service["command"] for name, service in services.items()
    }
    for name, pod in pods.items():
        here, there = environment(pod["containers"][0]), services[name]["environment"]
        assert pod["initContainers"][0]["command"] == compose_file()["services"]["init"]["command"]
        assert there.keys() - here == {"RESERVOIR_KAFKA_DEDICATED", "RESERVOIR_SPARK_REMOTE"}
        assert here.keys() - there == {
            "RESERVOIR_PROJECT_NAME",
            "RESERVOIR_PERSIST_TOPICS",
            "RESERVOIR_STACK_LOG_FORMAT",
            "RESERVOIR_MONITORING_SCRAPER",
        }
        shared = [key for key in there if re.search("_(HOST|PORT|BUILTIN)$", key)]
        assert [here[key] for key in shared] == [there[key] for key in shared]


def test_each_role_that_listens_has_a_service_at_the_address_that_it_announces(pods):
    listening = {name: ports_of(each) for name, each in roles_in(compose_file()).items() if ports_of(each)}
    services = {name: each["spec"] for name, each in of_kind("Service").items()}

    assert {
        name: {str(port["port"]) for port in each["ports"]} for name, each in services.items()
    } == listening
    for name, service in services.items():
        assert service["selector"] == of_kind("Deployment")[name]["spec"]["selector"]["matchLabels"]
        assert environment(pods[name]["containers"][0])["RESERVOIR_STACK_ADVERTISED_HOST"] == name


def test_the_settings_are_valid_and_take_secrets_from_files(pods, tmp_path):
    for name in ("kafka-password", "search-url", "store-url"):
        (tmp_path / name).write_text(f"the {name}")
    (tmp_path / "reservoir.toml").touch()
    variables = environment(pods["console"]["containers"][0])

    settings = read_settings(
        tmp_path / "reservoir.toml",
        {key: value.replace("/secrets", str(tmp_path)) for key, value in variables.items()},
    )

    assert (settings.kafka.sasl_password, settings.search.url, settings.store.url) == (
        "the kafka-password",
        "the search-url",
        "the store-url",
    )
    assert not of_kind("Secret")


def test_pods_are_confined_probed_and_given_time_to_stop(pods):
    for pod in pods.values():
        (role,) = pod["containers"]
        assert pod["securityContext"]["runAsNonRoot"]
        assert pod["terminationGracePeriodSeconds"] > STOP_LIMIT
        for container in (role, *pod["initContainers"]):
            assert container["securityContext"] == {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            }
            assert {"cpu", "memory"} == container["resources"]["requests"].keys()
            assert {"/project", "/home/reservoir", "/secrets", "/tmp"} == {
                mount["mountPath"] for mount in container["volumeMounts"]
            }
        assert role["ports"] == [
            {"name": "health", "containerPort": int(environment(role)["RESERVOIR_STACK_HEALTH_PORT"])}
        ]
        assert role["livenessProbe"]["httpGet"] == {"path": "/healthz", "port": "health"}
        assert role["readinessProbe"]["httpGet"] == {"path": "/readyz", "port": "health"}


def test_only_persisters_and_connectors_leave_the_node_of_the_marketplace(pods):
    assert {name for name, pod in pods.items() if "affinity" not in pod} == {"connect", "persister"}


def test_keda_follows_the_workers_wanted_and_is_slow_to_remove_them():
    scaled = of_kind("ScaledObject")
    (console,) = of_kind("Service")["console"]["spec"]["ports"]

    assert scaled.keys() == set(SCALED)
    for role, each in scaled.items():
        spec, (trigger,) = each["spec"], each["spec"]["triggers"]
        assert "replicas" not in of_kind("Deployment")[spec["scaleTargetRef"]["name"]]["spec"]
        assert (spec["scaleTargetRef"]["name"], spec["minReplicaCount"]) == (role, 1)
        assert (trigger["type"], trigger["metricType"]) == ("metrics-api", "AverageValue")
        assert trigger["metadata"] == {
            "url": f"http://console.{each['metadata']['namespace']}.svc:{console['port']}/metrics?part=scaling",
            "authMode": "bearer",
            "format": "prometheus",
            "valueLocation": f'reservoir_workers_wanted{{role="{role}"}}',
            "targetValue": "1",
        }
        assert trigger["authenticationRef"]["name"] in of_kind("TriggerAuthentication")
        behavior = spec["advanced"]["horizontalPodAutoscalerConfig"]["behavior"]
        assert behavior["scaleDown"]["stabilizationWindowSeconds"] >= 300
