import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from registry_support import Api, code, field, record, reference
from reservoir.registry.topic import RECORD_LIMIT


@pytest.fixture
def schema(subject):
    """Makes mutually compatible schemas that no other test has."""
    return lambda number=0: record(field(f"f{number}", default=0), doc=subject)


def test_a_schema_has_one_id_in_every_subject_and_spelling(api, subject):
    written = record(field("a", {"type": "int"}), namespace="n", doc=subject)
    respelt = {"doc": subject, "fields": [{"type": "int", "name": "a"}], "name": "n.R", "type": "record"}

    first = api.register(subject, written)

    assert api.register(subject, respelt) == api.register(f"{subject}-2", respelt) == first
    assert api.get(f"/subjects/{subject}/versions").json() == [1]
    assert api.get(f"/schemas/ids/{first}/subjects").json() == [subject, f"{subject}-2"]
    assert api.get(f"/schemas/ids/{first}/schema").json() == written
    assert api.register(subject, written | {"doc": subject + "!"}) != first


def test_normalize_ignores_the_order_of_custom_properties(api, subject):
    one, other = record(doc=subject, x=1, y={"p": 1, "q": 2}), record(doc=subject, y={"q": 2, "p": 1}, x=1)
    first = api.register(subject, other)

    assert code(api.offer(f"/subjects/{subject}", one)) == 40403
    assert api.offer(f"/subjects/{subject}?normalize=true", one).json()["id"] == first
    api.put(f"/config/{subject}", json={"normalize": True})
    assert api.register(subject, one) == first


def test_versions_are_found_by_number_latest_and_minus_one(api, subject, schema):
    ids = [api.register(subject, schema(number)) for number in range(3)]
    path = f"/subjects/{subject}/versions"

    assert [api.get(f"{path}/{each}").json()["id"] for each in (1, 2, "latest", -1)] == [*ids, ids[2]]
    assert api.get(f"{path}/1").json().keys() == {"subject", "version", "id", "schema"}
    assert api.get(f"{path}/2/schema").json() == schema(1)
    assert api.get(f"{path}/?offset=1&limit=1").json() == [2]
    assert [each["id"] for each in api.get(f"/schemas?subjectPrefix={subject}").json()] == ids
    assert [each["id"] for each in api.get(f"/schemas?subjectPrefix={subject}&latestOnly=1").json()] == ids[
        2:
    ]
    assert [code(api.get(f"{path}/{each}")) for each in (4, 0, -2, "x", 2**31)] == [40402, *[42202] * 4]
    assert code(api.get("/subjects/absent/versions/1")) == 40401
    assert [code(api.get(f"/schemas/ids/{each}")) for each in (0, -5, 2**40)] == [40403] * 3


@pytest.mark.parametrize("name", ["a/versions/1", "größe ?#%2F+", "it's"])
def test_a_subjects_name_stays_text(api, subject, name):
    api.register(subject + name, "int")
    assert api.get("/subjects", params={"subjectPrefix": subject}).json() == [subject + name]


def test_a_soft_delete_hides_a_version_but_keeps_its_id_readable(api, subject, schema):
    first, _ = api.register(subject, schema(1)), api.register(subject, schema(2))
    path = f"/subjects/{subject}/versions"
    assert code(api.delete(f"{path}/1?permanent=true")) == 40407

    assert api.delete(f"{path}/1").json() == 1

    assert code(api.delete(f"{path}/1")) == 40406
    assert code(api.get(f"{path}/1")) == 40402
    assert api.get(f"{path}/1?deleted=true").json()["deleted"] is True
    assert [api.get(path + query).json() for query in ("", "?deleted=true", "?deletedOnly=true")] == [
        [2],
        [1, 2],
        [1],
    ]
    assert api.get(f"/schemas/ids/{first}/schema").json() == schema(1)
    assert api.get(f"/schemas/ids/{first}/versions").json() == []
    assert api.offer(f"/subjects/{subject}?deleted=true", schema(1)).json()["version"] == 1
    assert api.register(subject, schema(1)) == first
    assert api.get(path).json() == [2, 3]


def test_a_hard_delete_forgets_a_schema_unless_another_subject_has_it(api, subject, schema):
    lost, shared = api.register(subject, schema(1)), api.register(subject, schema(2))
    api.register(f"other-{subject}", schema(2))
    api.put(f"/config/{subject}", json={"compatibility": "NONE"})
    assert code(api.delete(f"/subjects/{subject}?permanent=true")) == 40405

    assert api.delete(f"/subjects/{subject}").json() == [1, 2]
    assert code(api.delete(f"/subjects/{subject}")) == 40404
    assert code(api.get(f"/config/{subject}")) == 40408
    assert subject not in api.get("/subjects").json()
    assert subject in api.get("/subjects?deleted=true").json()
    assert api.delete(f"/subjects/{subject}?permanent=true").json() == [1, 2]

    assert code(api.delete(f"/subjects/{subject}")) == 40401
    assert code(api.get(f"/schemas/ids/{lost}")) == 40403
    assert api.get(f"/schemas/ids/{shared}").is_success
    assert api.register(subject, schema(1)) > shared


def test_a_version_cannot_go_while_a_readable_schema_refers_to_it(api, subject):
    api.register(subject, record(name="Part"))
    whole = api.register(
        f"{subject}-2", record(field("p", "Part")), references=[reference("Part", subject, -1)]
    )
    assert api.get(f"/schemas/ids/{whole}").json()["references"] == [reference("Part", subject, 1)]
    assert code(api.delete(f"/subjects/{subject}/versions/1")) == 42206

    api.delete(f"/subjects/{subject}-2")

    assert api.delete(f"/subjects/{subject}").json() == [1]
    assert code(api.delete(f"/subjects/{subject}?permanent=true")) == 42206
    assert code(api.try_register(subject, "Gone", references=[reference("Gone", subject, 7)])) == 42201


def test_a_subjects_config_overrides_the_global_one(api, subject):
    assert api.get(f"/config/{subject}?defaultToGlobal=true").json() == {"compatibilityLevel": "BACKWARD"}
    assert code(api.put(f"/config/{subject}", json={"compatibility": "SIDEWAYS"})) == 42203
    assert "alias" in api.put(f"/config/{subject}", json={"alias": "x"}).json()["message"]
    assert api.put(f"/config/{subject}", json={"compatibility": "FULL"}).json() == {"compatibility": "FULL"}
    api.put(f"/config/{subject}", json={"normalize": True})
    assert api.get(f"/config/{subject}").json() == {"compatibilityLevel": "FULL", "normalize": True}


def test_read_only_mode_refuses_changes_but_still_serves_producers(api, subject, schema):
    first = api.register(subject, schema(1))
    assert code(api.get(f"/mode/{subject}")) == 40409
    assert code(api.put(f"/mode/{subject}", json={"mode": "SLEEP"})) == 42204

    api.put(f"/mode/{subject}", json={"mode": "READONLY"})

    assert api.register(subject, schema(1)) == first
    assert code(api.try_register(subject, schema(2))) == 42205
    assert code(api.delete(f"/subjects/{subject}")) == 42205
    assert code(api.put(f"/config/{subject}", json={"compatibility": "NONE"})) == 42205


def test_import_mode_keeps_given_ids_and_versions_and_overwrites_nothing(api, subject, schema):
    first = api.register(subject, schema(1))
    given = first + 1000
    assert code(api.try_register(subject, schema(2), id=given)) == 42205
    assert code(api.put(f"/mode/{subject}", json={"mode": "IMPORT"})) == 42205
    api.put(f"/mode/{subject}?force=true", json={"mode": "IMPORT"})

    assert api.register(subject, "string", id=given, version=7) == given
    assert api.register(subject, "string", id=given, version=7) == given

    assert code(api.try_register(subject, schema(2))) == 42205
    assert code(api.try_register(subject, schema(2), id=first)) == 42205
    assert code(api.try_register(subject, schema(2), id=given + 1, version=7)) == 42205
    assert code(api.try_register(subject, schema(2), id=2**31)) == 42205
    assert api.get(f"/subjects/{subject}/versions").json() == [1, 7]
    assert api.register(f"{subject}-2", schema(3)) == given + 1


@pytest.mark.parametrize(
    "text",
    [
        *["", "{", "7", "null", "{}", '"Unknown"', '["int", "int"]', '{"type": "array"}', '{"type": {}}'],
        pytest.param("[" * 100_000, id="deep"),
        json.dumps(record(field("a"), field("a"))),
        json.dumps(record(field("a b"))),
        json.dumps(record(field("a", default="text"))),
        json.dumps(record(field("a", aliases="b"))),
        json.dumps(record(field("a", record()))),
        json.dumps({"type": "bytes", "logicalType": "decimal", "precision": 2, "scale": 5}),
    ],
)
def test_an_invalid_schema_is_refused(api, subject, text):
    assert code(api.post(f"/subjects/{subject}/versions", json={"schema": text})) == 42201
    assert code(api.get(f"/subjects/{subject}/versions")) == 40401


def test_what_is_not_supported_is_refused_by_name(api, subject):
    protobuf = api.try_register(subject, "int", schemaType="PROTOBUF")
    assert code(protobuf) == 42201
    assert "PROTOBUF" in protobuf.text
    assert "schema type XML" in api.try_register(subject, "int", schemaType="XML").text
    assert "ruleSet" in api.try_register(subject, "int", ruleSet={"domainRules": [{}]}).text
    assert code(api.try_register(":.context:name", "int")) == code(api.try_register("a\nb", "int")) == 42208


def test_a_schema_may_be_as_large_as_the_limit(api, subject):
    large = record(doc="x" * (RECORD_LIMIT - 1000))
    assert api.get(f"/schemas/ids/{api.register(subject, large)}/schema").json() == large
    assert code(api.try_register(subject, record(doc="x" * RECORD_LIMIT))) == 42209


def test_media_types_are_confluents(api, subject):
    path, ours = f"/subjects/{subject}/versions", "application/vnd.schemaregistry.v1+json"
    assert api.get("/subjects").headers["content-type"] == ours
    assert api.get("/absent").headers["content-type"] == ours
    assert api.get("/", headers={"Accept": "application/json"}).headers["content-type"] == "application/json"
    assert code(api.post(path, data={"schema": '"int"'})) == 415
    assert code(api.post(path, content="{", headers={"Content-Type": ours})) == 400
    assert code(api.post(path, json={"schema": {"type": "int"}})) == 422


def test_the_registry_needs_the_token(registry_url):
    with Api("http://" + registry_url.rpartition("@")[2]) as stranger:
        assert code(stranger.get("/subjects")) == 401


def test_concurrent_registrations_get_one_id_and_version_per_schema(api, subject, schema):
    with ThreadPoolExecutor(8) as pool:
        ids = list(pool.map(lambda number: api.register(subject, schema(number % 6)), range(18)))

    assert ids == ids[:6] * 3
    assert len(set(ids)) == 6
    assert api.get(f"/subjects/{subject}/versions").json() == [1, 2, 3, 4, 5, 6]
