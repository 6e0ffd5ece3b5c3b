"""What search promises, on tantivy, Elasticsearch and OpenSearch alike."""

import random
from datetime import UTC, datetime

import msgspec
import pytest

from imp_search_support import document, found, load, put, user
from reservoir.access.grants import revoke
from reservoir.access.principal import OWNER
from reservoir.errors import Forbidden, NotFound, ReservoirError
from reservoir.project import open_project
from reservoir_imp.comments import add_comment, delete_comment, list_comments
from reservoir_imp.model import Entry, Mention, Topic
from reservoir_imp.search.index import open_index
from reservoir_imp.search.indexing import rebuild_index
from reservoir_imp.search.related import related
from reservoir_imp.search.searching import search
from reservoir_imp.showing import show


def on_server(project, server):
    credentials = f"{':'.join(server.auth)}@" if server.auth else ""
    with (project.root / "reservoir.toml").open("a") as settings:
        settings.write(f'[search]\nurl = "{server.url.replace("//", f"//{credentials}")}"\n')
    return open_project(project.root)


@pytest.fixture(params=["tantivy", "elasticsearch", "opensearch"])
def project(request, offline_project):
    if request.param == "tantivy":
        yield offline_project
        return
    server = request.getfixturevalue(request.param)
    yield on_server(offline_project, server)
    server.http.delete(f"/{offline_project.name}-marketplace")


def marked(project, text):
    highlights = search(project, OWNER, text).hits[0].highlights
    return {one.field: [one.text[start:end] for start, end in one.spans] for one in highlights}


def test_words_are_found_however_they_are_written(project):
    put(
        project,
        document("mail", "Send an e-mail about the delayed flights."),
        document("code", "The parser is in C++, on PostgreSQL; it fills dep_delay."),
        document("sharp", "The client is in C# and C."),
        document("zurich", "Zürich, Große Straße 12. To be or not to be."),
        document("china", "我们的数据库很大"),
        document("tickets", "Ticket ab12cd is closed."),
        document("other", "Ticket ab13cd is open. Flights delayed, IT says."),
    )
    expected = {
        "e-mail": ["mail"],
        "email": ["mail"],
        "C++": ["code"],
        "c#": ["sharp"],
        "postgresql": ["code"],
        "depdelay": ["code"],
        "zurich GROSSE": ["zurich"],
        "数据库": ["china"],
        "ab12cd": ["tickets"],
        '"delayed flights"': ["mail"],
        '"delay flight" ticket': ["mail"],
        '"to be or not to be"': ["zurich"],
        '"flights about"': [],
        '"parser': ["code"],
        "pars": ["code"],
        "postgres": ["code"],
        "pars ": [],
        "zebra": [],
        "?!": [],
    }

    assert {text: found(project, text) for text in expected} == expected
    assert found(project, "depDelay")[0] == "code"


def test_no_text_is_a_syntax_error(project):
    put(project, document("one", "anchor"))
    seed = random.randrange(2**32)
    print("seed", seed)
    chance = random.Random(seed)
    pieces = [
        *"+-&|!(){}[]^~*?:\\/'#<>=.\0\t\u0301\udc80ǅ٣½🙂 ",
        "AND",
        "OR",
        "NOT",
        "title:",
        "x" * 300,
        "数据",
    ]

    for _ in range(25):
        noise = "".join(chance.choices(pieces, k=chance.randint(1, 12)))
        assert found(project, f'anchor "{noise}') == ["one"], noise


def test_an_exact_table_or_column_name_puts_that_table_first(project):
    load(project, "flight_delays", "id", "minutes")
    load(project, "departures", "dep_delay", "tailNum", "flight_delays")
    put(
        project,
        *(
            document(f"d{n}", "flight_delays dep_delay depDelay tail_num " * 9, title="dep delay")
            for n in range(120)
        ),
    )

    for text in (
        "dep_delay",
        "depDelay",
        "DepDelay",
        "DEP_DELAY",
        "tail_num",
        "tailNum",
        "departures.dep_delay",
    ):
        assert found(project, text)[0] == "table:departures", text
    for text in ("flight_delays", "flightDelays", '"flight_delays"'):
        assert found(project, text)[:2] == ["table:flight_delays", "table:departures"], text
    assert found(project, "dep_delay", filters={"kind": ["document"]})[0].startswith("d")


def test_title_author_source_and_topic_count(project):
    put(
        project,
        document("plain", "A budget for fuel.", title="Note"),
        document("titled", "A budget for next.", title="Fuel"),
        document("signed", "A budget for wages.", authors=("Ada Quill",)),
        document("sourced", "A budget for paint.", mentions=(Mention("fleet_planes", 1, ()),)),
        document("salt", "A budget for salt."),
        document("topical", "A budget for salt.", topics=(Topic("salt, runway", 0.9),)),
    )

    assert found(project, "fuel") == ["titled", "plain"]
    assert found(project, "runway") == []
    assert [
        found(project, f"budget {word}", filters={"kind": ["document"]})[0]
        for word in ("quill", "planes", "salt")
    ] == ["signed", "sourced", "topical"]


def test_the_words_as_typed_outrank_the_same_words_apart(project):
    put(
        project,
        document("apart", "Fuel, fuel: its price."),
        document("typed", "We know the price of fuel by now."),
    )

    assert found(project, "price of fuel") == ["typed", "apart"]


def test_facets_count_all_matches_and_filters_narrow_them(project):
    def report(n):
        fields = {
            "date": datetime(2020 + n % 2, 1 + n % 3, 1, n % 24, tzinfo=UTC),
            "authors": ("Ada", f"Bo{n % 2}"),
        }
        return document(
            f"d{n:02}", "report", f"unit{n % 3}", format="pdf", topics=(Topic("fuel", 1),), **fields
        )

    put(
        project,
        *map(report, range(12)),
        document("scan", "", status="scanned", mentions=(Mention("planes", 1, ()),)),
    )

    results = search(project, OWNER, "report", limit=2)
    assert (len(results.hits), results.total) == (2, 12)
    assert results.facets == {
        "kind": {"document": 12},
        "author": {"Ada": 12, "Bo0": 6, "Bo1": 6},
        "date": {"2020": 6, "2021": 6},
        "format": {"pdf": 12},
        "department": {"unit0": 4, "unit1": 4, "unit2": 4},
        "source": {},
        "topic": {"fuel": 12},
        "status": {"ok": 12},
    }
    both = {"author": ["bo1"], "department": ["unit0", "unit1"]}
    assert found(project, "report", filters=both) == ["d01", "d03", "d07", "d09"]
    assert found(project, "", filters={"date": ["2021-02"]}) == ["d07", "d01"]
    assert found(project, "", filters={"status": ["scanned"], "source": ["planes"]}) == ["scan"]
    assert found(project, "", limit=2) == ["d11", "d05"]


def test_an_author_is_one_value_however_the_name_is_written(project):
    ways = ("Ada Quill", "Quill, Ada", "Ada Quill <aq@example.org>")
    put(project, *(document(f"d{n}", "plans", authors=(way,)) for n, way in enumerate(ways)))

    results = search(project, OWNER, "*", filters={"author": ["quill, ada"]})

    assert results.facets["author"] == {"Ada Quill": 3}


def test_pages_neither_skip_nor_repeat(project):
    put(
        project,
        *(document(f"d{n}", f"alpha beta gamma delta w{n % 7} {'filler ' * (n % 40)}") for n in range(130)),
    )
    text = "alpha beta gamma delta"

    whole = search(project, OWNER, text, limit=200).hits
    pages = [id for offset in range(0, 130, 45) for id in found(project, text, limit=45, offset=offset)]

    assert pages == [hit.id for hit in whole] and len(set(pages)) == 130
    assert [hit.score for hit in whole] == sorted((hit.score for hit in whole), reverse=True)


def test_highlights_are_text_and_spans(project):
    text = (
        f"{'Nothing here. ' * 4000}Only delays. {'More. ' * 50}🙂 The <b>engines</b> were delayed, by e-mail."
    )
    put(project, document("one", text, title="<script>Engine</script> 🙂 notes"))

    assert marked(project, "engine delay") == {"title": ["Engine"], "text": ["engines", "delayed"]}
    assert marked(project, "email") == {"text": ["e-mail"]}
    assert marked(project, "engi") == {"title": ["Engine"], "text": ["engines"]}
    title, passage = search(project, OWNER, "engine").hits[0].highlights
    assert title.text == "<script>Engine</script> 🙂 notes" and "<b>engines</b>" in passage.text


def test_the_index_follows_changes_and_can_be_rebuilt(project):
    put(project, document("one", "apples"), document("two", "pears"))
    assert found(project, "apples") == ["one"]

    first = open_index(project).progress()

    put(project, document("one", "plums"), remove=["two"])
    assert [found(project, text) for text in ("apples", "pears", "plums", "")] == [[], [], ["one"], ["one"]]
    assert open_index(project).progress().build == first.build

    rebuild_index(project)
    assert found(project, "") == ["one"]
    assert open_index(project).progress().build != first.build


def test_hidden_entries_change_nothing_that_a_user_sees(project):
    words = ["fuel", "hedge", "price", "barrel", "crew", "roster", "winter", "salt"]
    shared = [document(f"d{n}", " ".join(words[n : n + 4] * 2), authors=("Ada",)) for n in range(5)]
    put(project, *shared)
    reader, _ = user(project, "reader", "folder:ops")

    def seen():
        texts = ("", "fuel", "merger", "merg", "fuel hedge crew roster winter salt", '"fuel hedge"', "Zed")
        answers = [search(project, reader, text) for text in texts]
        ids = [
            [hit.id for hit in hits]
            for hits in (*(one.hits for one in answers[1:]), related(project, reader, "d0"))
        ]
        return ids, [(one.total, one.facets) for one in answers]

    project.search()
    before = seen()
    secret = {"authors": ("Zed",), "topics": (Topic("merger", 1),)}
    put(
        project,
        *(
            document(f"s{n}", "fuel hedge price merger fuel hedge price x", "board", **secret)
            for n in range(150)
        ),
    )
    put(project, Entry(id="project:x", kind="project", title="fuel merger", guard="project:x"))

    assert project.search("merger").total == 151
    assert seen() == before
    for read in (show, related, list_comments):
        with pytest.raises(NotFound, match="has no `s1` that you may read"):
            read(project, reader, "s1")


def test_grants_open_folders_people_and_projects_at_once(project):
    put(project, *(document(name, "plans", name, authors=("Ada Quill",)) for name in ("ops", "sales")))
    put(project, Entry(id="project:x", kind="project", title="plans", guard="project:x"))
    nobody, _ = user(project, "nobody")
    member, _ = user(project, "member", "folder:sales", "project:x")

    assert found(project, "", nobody) == []
    assert sorted(found(project, "", member)) == ["person:Ada Quill", "project:x", "sales"]
    revoke(project, OWNER, "member", "folder:sales")
    assert found(project, "", member) == ["project:x"]


def test_related_documents_share_telling_words(project):
    put(
        project,
        document("ice", "Runway ice and snow need salt in winter.", keywords=("runway ice",)),
        document("salt", "Salt stocks for runway ice this winter."),
        document("snow", "Snow on the runway."),
        document("pay", "Wages are paid monthly.", title="Pay"),
    )

    assert [hit.id for hit in related(project, OWNER, "ice")] == ["salt", "snow"]


def test_comments_are_searchable_and_follow_a_moved_file(project):
    put(project, document("one", "plans", path="/a/one.txt"))
    ada, _ = user(project, "ada", "folder:ops")
    bo, _ = user(project, "bo", "folder:ops")
    outsider, _ = user(project, "outsider")

    comment = add_comment(project, ada, "one", "<i>Superseded</i> in May")
    put(project, document("one", "plans", path="/b/one.txt"))

    assert marked(project, "superseded") == {"comments": ["Superseded"]}
    assert [(one.author, one.text) for one in show(project, bo, "one").comments] == [
        ("ada", "<i>Superseded</i> in May")
    ]
    assert found(project, "superseded", outsider) == []
    with pytest.raises(NotFound):
        add_comment(project, outsider, "one", "Hello")
    with pytest.raises(Forbidden, match="by ada"):
        delete_comment(project, bo, "one", comment.id)
    delete_comment(project, ada, "one", comment.id)
    assert (found(project, "superseded"), list_comments(project, ada, "one")) == ([], [])


@pytest.fixture(params=["elasticsearch", "opensearch"])
def server(request, offline_project):
    server = request.getfixturevalue(request.param)
    yield server
    server.http.delete(f"/{offline_project.name}-marketplace")


def test_one_setting_moves_the_index_to_a_server_that_ranks_alike(offline_project, server):
    chance = random.Random(3)
    words = [f"w{n}" for n in range(60)]
    put(offline_project, *(document(f"d{n}", " ".join(chance.choices(words, k=20))) for n in range(60)))
    embedded = search(offline_project, OWNER, "w1 w2 w3")

    project = on_server(offline_project, server)
    remote = search(project, OWNER, "w1 w2 w3")

    assert [hit.score for hit in remote.hits] == pytest.approx([hit.score for hit in embedded.hits], abs=0.01)
    assert msgspec.structs.astuple(remote)[1:] == msgspec.structs.astuple(embedded)[1:]
    server.call("DELETE", f"/{project.name}-marketplace")
    assert search(project, OWNER, "w1 w2 w3") == remote


def test_an_index_that_is_not_ours_is_left_alone(offline_project, server):
    project, name = on_server(offline_project, server), f"{offline_project.name}-marketplace"
    server.call("PUT", f"/{name}/_doc/1", {"theirs": 1})

    with pytest.raises(ReservoirError, match="did not lay out"):
        rebuild_index(project)

    assert server.documents(name) == {"1": {"theirs": 1}}
