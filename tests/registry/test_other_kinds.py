import json

import pytest

from formats_support import object_of, proto3
from registry_support import code, reference


def offer(api, subject, schema, **more):
    kind, text = ("PROTOBUF", schema) if isinstance(schema, str) else ("JSON", json.dumps(schema))
    return api.post(f"/subjects/{subject}/versions", json={"schema": text, "schemaType": kind, **more})


def row(fields):
    return proto3(f"message Row {{ {fields} }}")


ROW = row("int32 a = 1; string b = 2;")
OPEN = object_of(a="integer", b={"enum": ["x", "y"]})


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        (ROW, row("int64 renamed = 1; bool c = 3;"), None),
        (ROW, row("string a = 1;"), "field shop.Row.a = 1 is string, not int32"),
        (ROW, row("oneof o { int32 a = 1; string b = 2; }"), "may set together"),
        (ROW, proto3("message Other {}"), "message shop.Row is missing"),
        (ROW, 'syntax = "proto2"; package shop; message Row { required int32 c = 3; }', "is required"),
        (OPEN, object_of(a=["number", "null"], c="string"), None),
        (OPEN, object_of(a="string"), "$.a is string, not integer"),
        (OPEN, object_of(b={"enum": ["x"]}), 'lacks "y"'),
        (OPEN, OPEN | {"required": ["a"]}, "$.a is required"),
        (OPEN, OPEN | {"additionalProperties": False}, "each other property"),
        (OPEN, ROW, "The new schema is Protobuf, but version 1 is JSON Schema"),
    ],
)
def test_a_change_is_judged_and_a_refusal_says_what_is_checked(api, subject, old, new, fault):
    assert offer(api, subject, old).is_success

    response = offer(api, subject, new)

    assert response.status_code == (409 if fault else 200)
    if fault:
        assert fault in response.json()["message"]
        assert "the registry checks" in response.json()["message"]


@pytest.mark.parametrize("schema", [ROW, OPEN])
def test_a_schema_comes_back_with_its_kind_and_keeps_its_id(api, subject, schema):
    schema_id = offer(api, subject, schema).json()["id"]
    found = api.get(f"/schemas/ids/{schema_id}").json()

    assert found["schemaType"] in api.get("/schemas/types").json()
    assert (found["schema"] if found["schemaType"] == "PROTOBUF" else json.loads(found["schema"])) == schema
    assert offer(api, subject, schema).json()["id"] == schema_id


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (row("int32 a = ;"), "Expected field number"),
        (row("Absent a = 1;"), "Absent"),
        ("AAAA", "neither"),
        ({"type": "integr"}, "$.type"),
        ({"properties": 1}, "wrong type"),
        (object_of(a={"$ref": "absent.json"}), "None is fetched"),
    ],
)
def test_an_invalid_schema_is_refused_with_its_cause(api, subject, schema, cause):
    response = offer(api, subject, schema)

    assert code(response) == 42201
    assert cause in response.json()["message"]


@pytest.mark.parametrize("spelling", ['"{}"', '"../../../../../..{}"', '"" "{}"'])
def test_an_import_never_reads_a_file_of_this_machine(api, subject, tmp_path, spelling):
    (path := tmp_path / "local.proto").write_text(proto3("message Local {}"))

    response = offer(api, subject, proto3(f"import {spelling.format(path)}; message Row {{ Local a = 1; }}"))

    assert code(response) == 42201


def test_a_references_name_is_no_path_to_write_to(api, subject, tmp_path):
    name = str(tmp_path / "written.proto")
    offer(api, f"{subject}-part", ROW)

    offer(api, subject, proto3(f'import "{name}";'), references=[reference(name, f"{subject}-part")])

    assert not list(tmp_path.iterdir())
