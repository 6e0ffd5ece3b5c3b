import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import Producer

from registry_support import code, own_registry, record
from reservoir.errors import ReservoirError, Unavailable
from reservoir.kafka.scan import scan
from reservoir.project import Project
from reservoir.registry.role import ROLE
from reservoir.registry.topic import SchemasTopic
from support import wait_until

pytestmark = pytest.mark.usefixtures("schemas_topic")


@pytest.fixture
def project(make_project):
    return make_project()


def stored(project, name):
    cluster = project.cluster()
    span = range(cluster.offsets(cluster.describe(name), "newest")[0])
    return [(each.key(), each.value()) for batch in scan(cluster, name, {0: span}) for each in batch]


def produce(broker, name, records):
    producer = Producer(broker.config)
    producer.list_topics(name)
    for key, value in records:
        producer.produce(name, value, key)
    assert producer.flush(30) == 0


def delete_topic(project, name):
    cluster = project.cluster()
    cluster.admin.delete_topics([name])[name].result()
    wait_until(lambda: not cluster.describe(name))


def everything(api):
    return [api.get(path).json() for path in ("/schemas?deleted=true", "/config", "/mode", "/config/kept")]


def test_the_role_runs_only_for_the_built_in_registry(project, offline_project):
    assert (ROLE.copies(offline_project), ROLE.copies(project)) == (1, 0)


def test_a_restart_behind_a_transaction_marker_finds_everything(project, schemas_topic):
    with own_registry(project) as api:
        api.register("kept", "int")
        api.register("hidden", "string")
        api.delete("/subjects/hidden")
        api.put("/config", json={"compatibility": "FULL"})
        api.put("/config/kept", json={"compatibility": "NONE"})
        api.put("/mode", json={"mode": "READONLY"})
        before = everything(api)

    with own_registry(project) as api:
        assert everything(api) == before
        assert before[1:3] == [{"compatibilityLevel": "FULL"}, {"mode": "READONLY"}]
        assert code(api.try_register("new", "int")) == 42205
    assert [json.loads(part) for part in stored(project, schemas_topic)[1]] == [
        {"keytype": "SCHEMA", "subject": "kept", "version": 1, "magic": 1},
        {"subject": "kept", "version": 1, "id": 1, "schema": '"int"', "deleted": False},
    ]


def test_an_id_is_never_reused_after_a_hard_delete_compaction_and_a_restart(broker, project, schemas_topic):
    with own_registry(project) as api:
        erased = api.register("s", record(doc="private"))
        api.erase("/subjects/s")
    # The broker compacts when it pleases, so the topic is rebuilt as its cleaner would leave it.
    compacted = [(key, value) for key, value in dict(stored(project, schemas_topic)).items() if value]
    delete_topic(project, schemas_topic)
    project.cluster().ensure_topic(schemas_topic, 1, {"cleanup.policy": "compact"})
    produce(broker, schemas_topic, [*compacted, (b"stray", b"record")])

    with own_registry(project) as api:
        assert "private" not in str(compacted)
        assert api.register("s", "int") == erased + 1
        api.put("/mode/t", json={"mode": "IMPORT"})
        assert code(api.try_register("t", "long", id=erased)) == 42205
        assert api.register("t", record(doc="private"), id=erased) == erased


@pytest.mark.parametrize(
    ("policy", "records", "reason"),
    [
        ("delete", [], "cleanup.policy=delete"),
        ("compact,delete", [], "cleanup.policy=compact,delete"),
        ("compact", [], "not created by this registry"),
        ("compact", [(b'{"keytype":"NOOP","magic":0}', None)], "not created by this registry"),
    ],
)
def test_a_topic_made_by_someone_else_is_refused_untouched(
    broker, project, schemas_topic, policy, records, reason
):
    project.cluster().ensure_topic(schemas_topic, 1, {"cleanup.policy": policy})
    produce(broker, schemas_topic, records)

    with pytest.raises(ReservoirError, match=reason), own_registry(project):
        pass
    assert stored(project, schemas_topic) == records


def test_a_crash_between_creating_and_marking_the_topic_leaves_it_ours_alone(project, make_project):
    SchemasTopic(project, None)

    with pytest.raises(ReservoirError, match="not created by this registry"), own_registry(make_project()):
        pass
    with own_registry(project) as api:
        assert api.register("s", "int") == 1
    with (
        pytest.raises(ReservoirError, match=f"belongs to project {project.name}"),
        own_registry(make_project()),
    ):
        pass


def test_two_copies_give_the_same_answers_and_never_one_id_to_two_schemas(project):
    kinds = ["int", "float", "double", "bytes"]
    with own_registry(project) as old, own_registry(project) as new:
        assert old.register("a", "long") == 1
        assert new.get("/subjects").json() == ["a"]
        assert old.register("b", "string") == 2
        assert new.get("/schemas/ids/2/schema").json() == "string"

        with ThreadPoolExecutor() as pool:
            ids = pool.map(lambda api, kind: api.register(kind, kind), [old, new] * 2, kinds)
        assert sorted(ids) == [3, 4, 5, 6]
        assert old.get("/subjects").json() == new.get("/subjects").json() == sorted(["a", "b", *kinds])


def test_a_writer_that_takes_no_turns_is_fenced_and_gives_no_id_twice(project, tmp_path):
    elsewhere = Project(tmp_path, project.settings)
    with own_registry(project) as old, own_registry(elsewhere) as new:
        assert code(old.try_register("fenced", "int")) == 50001
        assert old.get("/subjects").json() == []
        assert old.register("a", "long") == 1

        assert new.get("/schemas/ids/1/schema").json() == "long"
        assert new.register("b", "string") == 2
        assert old.register("c", "bytes") == 3


@pytest.mark.parametrize("landed", [True, False])
def test_memory_follows_the_topic_after_a_write_of_unknown_outcome(project, monkeypatch, landed):
    class LosesItsReply(Producer):
        armed = False

        def commit_transaction(self, timeout):
            if landed or not self.armed:
                super().commit_transaction(timeout)
            if self.armed:
                raise Unavailable("No reply.")

    monkeypatch.setattr("reservoir.kafka.cluster.Producer", LosesItsReply)
    with own_registry(project) as api:
        LosesItsReply.armed = True
        assert code(api.try_register("doubtful", "int")) == 50001
        LosesItsReply.armed = False

        assert api.get("/subjects").json() == ["doubtful"] * landed
        assert api.register("next", "long") == 1 + landed


def test_without_a_broker_known_ids_are_served_and_none_is_called_unknown(broker, project):
    with own_registry(project) as api:
        known = api.register("before", "int")
        broker.kill()
        try:
            assert api.get(f"/schemas/ids/{known}").is_success
            assert code(api.get(f"/schemas/ids/{known + 1}")) == 50001
        finally:
            broker.restart()

        wait_until(lambda: api.try_register("after", "long").is_success)
        assert [each["id"] for each in api.get("/schemas").json()] == [known + 1, known]


def test_a_deleted_topic_stops_writes_rather_than_restart_the_ids(project, schemas_topic):
    with own_registry(project) as api:
        api.register("s", "int")
        delete_topic(project, schemas_topic)

        for _ in range(2):
            assert "was deleted" in api.try_register("s", "long").json()["message"]
        assert len(api.get("/schemas?deleted=true").json()) == 1
