"""Knowledge owners, people and departments follow the documents that a reader may read."""

from datetime import UTC, datetime, timedelta

import pytest

from jobs_support import fill
from reservoir.access.grants import Terms, grant
from reservoir.access.principal import OWNER
from reservoir.access.users import add_user, principal_named
from reservoir.errors import NotFound
from reservoir_console.catalogue_reports import print_person_page, print_table_page
from reservoir_imp.catalogue.departments import departments_of
from reservoir_imp.catalogue.names import read_name
from reservoir_imp.catalogue.people import describe_person, knowledge_owners
from reservoir_imp.catalogue.refresh import refresh_catalogue
from reservoir_imp.catalogue.tables import describe_table
from reservoir_imp.entries import open_entries
from reservoir_imp.model import Entry, Mention, Topic


@pytest.fixture
def project(offline_project):
    return offline_project


def write(project, id, *authors, age=0, folder="ops", about="flights", topic="delays"):
    document = Entry(
        id=id,
        kind="document",
        title=f"Title {id}",
        guard=f"folder:{folder}",
        department=folder,
        authors=authors,
        date=None if age is None else datetime.now(UTC) - timedelta(days=age),
        mentions=(Mention(about, 3, ("A sentence.",)),),
        topics=(Topic(topic, 0.8),),
    )
    with open_entries(project) as entries, entries.writing():
        entries.put([document])


def owners(project, subject="table:flights", principal=OWNER):
    return [(each.name, each.documents) for each in knowledge_owners(project, principal, subject)]


def people(project):
    refresh_catalogue(project)
    with open_entries(project) as entries:
        return {id: (entries.get(id).guard, *entries.get(id).also) for id in entries.ids("person")}


@pytest.mark.parametrize(
    "written",
    [
        "Byron, Ada",
        "Ada Byron <ada@example.org>",
        '"Byron, Ada" <ab@example.org>',
        "ada.byron@example.org",
        " ADA  BYRON ",
        "Dr. Ada Byron, PhD",
        "Adá Byron",
    ],
)
def test_one_person_is_known_under_many_spellings(written):
    assert read_name(written).key == read_name("Ada Byron").key


def test_other_names_stay_apart_and_placeholders_are_nobody():
    names = [
        "Ada Byron",
        "Ada Byron, Jr.",
        "Ann Byron",
        "ada@example.org",
        "ada@example.com",
        "李 明",
        "李 华",
    ]

    assert len({read_name(name).key for name in names}) == len(names)
    assert [read_name(name) for name in ["", " - ", "Unknown", "python-docx"]] == [None] * 4


def test_owners_are_ranked_by_how_much_and_how_lately_they_wrote(project):
    write(project, "a1", "Ada Byron", age=30)
    write(project, "a2", "Byron, Ada", age=10)
    write(project, "b", "Bob New", age=-9000)
    for number in range(3):
        write(project, f"c{number}", "Cy Old", age=3000)
    write(project, "d", "Di Undated", age=None)
    write(project, "e", "Ed Else", about="planes")

    assert owners(project) == [("Ada Byron", 2), ("Bob New", 1), ("Cy Old", 3), ("Di Undated", 1)]
    best = knowledge_owners(project, OWNER, "table:flights")[0]
    assert [(each.id, each.sentences) for each in best.evidence] == [
        (id, ("A sentence.",)) for id in ("a2", "a1")
    ]
    assert best.latest == best.evidence[0].date.replace(microsecond=0)
    assert ("Ed Else", 1) in owners(project, "topic:delays")


def test_changed_and_removed_documents_take_their_authors_along(project):
    write(project, "a", "Ada Byron", "Bob New")
    write(project, "b", "Bob New", folder="legal")
    assert people(project) == {
        "person:Ada Byron": ("folder:ops",),
        "person:Bob New": ("folder:legal", "folder:ops"),
    }

    write(project, "a", "Cy Old", about="planes")
    with open_entries(project) as entries, entries.writing():
        entries.remove(["b"])

    assert people(project) == {"person:Cy Old": ("folder:ops",)}
    assert (owners(project), departments_of(project, OWNER, "flights")) == ([], [])


def test_a_folder_that_the_reader_may_not_read_leaves_no_trace(project, capsys):
    fill(project, "flights", n=[1])
    add_user(project, OWNER, "reader")
    write(project, "open", "Ada Byron")
    grant(project, OWNER, "reader", "folder:ops", Terms())
    reader = principal_named(project, "reader")

    def seen(principal):
        print_table_page(describe_table(project, principal, "flights"))
        print_person_page(describe_person(project, principal, "byron, ada"))
        return capsys.readouterr().out

    before = seen(reader)
    write(project, "hidden1", "Ada Byron <ada@legal.example>", folder="legal", topic="lawsuit")
    write(project, "hidden2", "Sam Secret", folder="legal")

    assert seen(reader) == before
    assert all(word in seen(OWNER) for word in ["lawsuit", "ada@legal.example", "Sam Secret", "hidden1"])
    assert [(each.name, each.documents) for each in departments_of(project, OWNER, "flights")] == [
        ("legal", 2),
        ("ops", 1),
    ]
    with pytest.raises(NotFound):
        describe_person(project, reader, "Sam Secret")
