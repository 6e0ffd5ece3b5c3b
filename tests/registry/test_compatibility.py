import copy
import json
import random

import fastavro
import pytest

from registry_support import code, field, record, reference
from reservoir.registry import avro_format
from reservoir.registry.names import self_contained
from reservoir.registry.refusals import Refusal


def enum(*symbols, **more):
    return {"type": "enum", "name": "E", "symbols": list(symbols), **more}


def fixed(size):
    return {"type": "fixed", "name": "F", "size": size}


def chain(kind):
    return record(field("value", kind), field("next", ["null", "R"]))


def faults(reader, writer):
    parsed = (avro_format.parse(json.dumps(each), [], strict=True) for each in (reader, writer))
    return avro_format.reading_faults(*parsed)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("reader", "writer"),
    [
        ("long", "int"),
        (["null", "double"], "float"),
        (record(field("new", aliases=["old"])), record(field("old"))),
        (record(name="n.New", aliases=["Old"]), record(name="n.Old")),
        (record(name="n.New", aliases=["m.Old"]), record(name="Old", namespace="m")),
        (enum("A", default="A"), enum("A", "B")),
        (chain("long"), chain("int")),
        ({"type": "long", "logicalType": "local-timestamp-nanos"}, "long"),
        (record(type="error"), record(type="error")),
    ],
)
def test_what_avro_can_resolve_is_compatible(reader, writer):
    assert faults(reader, writer) == []


@pytest.mark.parametrize(
    ("reader", "writer", "fault"),
    [
        (chain("int"), chain("long"), "field R.value: reader type: int"),
        (record(field("a")), record(field("a", ["null", "int"])), "field R.a: reader type: int"),
        (record(field("a", enum("A", default="A"))), record(), "field R.a has no default"),
        (record(field("a", enum("A"))), record(field("a", enum("A", "B"))), "no default and lacks B"),
        (record(name="New"), record(name="Old"), "New has no alias for the name Old"),
        (fixed(4), fixed(8), "F has size 4, not 8"),
        (["null", "int"], ["null", "string"], "union lacking writer type: STRING"),
    ],
)
def test_an_incompatibility_names_its_place_and_cause(reader, writer, fault):
    [found] = faults(reader, writer)
    assert fault in found


@pytest.mark.parametrize(
    ("level", "accepted"),
    [
        ("NONE", "both backward forward lately neither"),
        ("BACKWARD", "both backward lately"),
        ("FORWARD", "both forward lately"),
        ("FULL", "both lately"),
        ("BACKWARD_TRANSITIVE", "both backward"),
        ("FORWARD_TRANSITIVE", "both forward"),
        ("FULL_TRANSITIVE", "both"),
    ],
)
def test_each_level_accepts_what_it_promises(api, subject, level, accepted):
    candidates = {
        "both": record(field("a"), doc="changed"),
        "backward": record(field("a", "long")),
        "forward": record(field("a"), field("b")),
        "lately": record(field("a"), field("old", "string", default="")),
        "neither": record(field("a", "string")),
    }
    api.put(f"/config/{subject}", json={"compatibility": level})
    api.register(subject, record(field("a"), field("old", default=0)))
    api.register(subject, record(field("a")))

    for name, schema in candidates.items():
        verdict = api.offer(f"/compatibility/subjects/{subject}/versions?verbose=true", schema).json()
        assert verdict["is_compatible"] == (name in accepted.split()) == (not verdict["messages"]), name
        if not verdict["is_compatible"]:
            assert code(api.try_register(subject, schema)) == 409


def test_a_check_may_name_one_version(api, subject):
    path = f"/compatibility/subjects/{subject}/versions"
    assert api.offer(f"{path}/latest", "int").json() == {"is_compatible": True}
    api.register(subject, "int")
    api.register(subject, "long")

    assert [api.offer(f"{path}/{each}", "int").json()["is_compatible"] for each in (1, -1)] == [True, False]
    assert code(api.offer(f"{path}/3", "int")) == 40402


def test_a_change_inside_a_reference_is_judged_too(api, subject):
    part, whole = f"{subject}-part", record(field("p", "Part"))
    api.register(part, record(field("a", "int"), name="Part"))
    api.register(part, record(field("a", "long"), name="Part"))
    api.register(subject, whole, references=[reference("Part", part, 2)])

    refused = api.try_register(subject, whole, references=[reference("Part", part, 1)])

    assert code(refused) == 409
    assert "field Part.a" in refused.text


def test_referenced_types_are_defined_once_at_their_first_use():
    holder = record(field("e", enum("A")), field("again", ["null", "Holder"]), name="Holder", namespace="lib")
    root = record(
        field("inner", "lib.E"),
        field("outer", "lib.Holder"),
        field("bare", "F"),
        name="Root",
        namespace="app",
    )

    named = {}
    fastavro.parse_schema(whole := self_contained(root, [holder, fixed(2)]), named)

    assert named.keys() == {"app.Root", "lib.E", "lib.Holder", "F"}
    assert whole["fields"][1]["type"]["fields"][0]["type"] == "lib.E"


def test_a_mangled_schema_is_either_refused_or_fully_usable():
    print("seed", seed := random.randrange(2**32))
    rng = random.Random(seed)
    sound = record(
        field("a", ["null", enum("A", "B", default="A")], default=None, aliases=["z"]),
        field("b", {"type": "map", "values": {"type": "array", "items": "R"}}),
        field("c", fixed(8) | {"logicalType": "decimal", "precision": 4, "scale": 2}),
        namespace="n",
    )
    junk = [None, 0, -1, 1.5, True, "", "int", "R", "record", "a.b", [], {}, ["int"], [[]], {"type": "E"}]

    def places(part):
        for key in list(part) if isinstance(part, dict) else range(len(part)):
            yield part, key
            if isinstance(part[key], dict | list):
                yield from places(part[key])

    accepted = 0
    for _ in range(1500):
        mangled = copy.deepcopy(sound)
        part, key = rng.choice(list(places(mangled)))
        part[key] = rng.choice(junk)
        try:
            parsed = avro_format.parse(text := json.dumps(mangled), [], strict=True)
        except Refusal:
            continue
        accepted += 1
        normal = avro_format.canonical(text, normalize=True)
        assert avro_format.canonical(normal, normalize=True) == normal
        assert avro_format.reading_faults(avro_format.parse(normal, [], strict=True), parsed) == []
    assert 0 < accepted < 1500
