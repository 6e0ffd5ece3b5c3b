"""Tables that change all the time cost the catalogue little."""

import shutil

from reservoir.access.principal import OWNER
from reservoir.lake.table import Table
from reservoir.upkeep.compaction import compact
from reservoir_imp.catalogue import profiles
from reservoir_imp.catalogue.refresh import refresh_tables
from reservoir_imp.catalogue.shelves import open_shelves
from reservoir_imp.catalogue.tables import describe_table
from support import unique
from topics import Feed, make_feed, record_schema


def found(feed, afresh=False):
    with open_shelves(feed.project) as shelves:
        if afresh:
            shelves.tables.remove([feed.table])
            shelves.notes.remove(["stamp"])
        refresh_tables(feed.project, shelves, quick=True)
        return shelves.tables.get(feed.table)


def store(feed, *ids, **more):
    for number in ids:
        feed.send({"id": number, "more": 1}, **more)
        feed.persist()


def test_new_and_compacted_rows_are_followed_without_opening_the_table(make_project, monkeypatch):
    feed = make_feed(make_project)
    store(feed, 0)
    found(feed)
    store(feed, 1, 2)
    compact(feed.project.lake.table(feed.table), 0, thorough=True)

    with monkeypatch.context() as patch:
        patch.delattr(Table, "open")
        followed = found(feed)

    assert (followed.rows, followed) == (3, found(feed, afresh=True))
    store(feed, 3, schema=record_schema(id="long", more="long"))
    assert [column.name for column in found(feed).listed.columns] == ["id", "more"]


def test_a_table_made_anew_is_not_taken_for_more_of_the_old_one(make_project):
    feed = make_feed(make_project)
    store(feed, 0)
    found(feed)

    shutil.rmtree(feed.head().folder.uri)
    store(feed, 1, 2)

    assert (found(feed).rows, found(feed).table_id) == (3, feed.head().table_id)


def test_topics_tables_take_turns_to_be_profiled(make_project, monkeypatch):
    project, profiled, update = make_project(), [], profiles._updated
    feeds = [Feed(project, unique("topic")) for _ in range(2)]
    monkeypatch.setattr(
        profiles, "_updated", lambda *given, **more: profiled.append(given[1]) or update(*given, **more)
    )

    for number in range(2):
        for feed in feeds:
            store(feed, number)
        profiles.update_profiles(project, turns=1)

    assert sorted(profiled) == sorted(feed.table for feed in feeds)
    assert describe_table(project, OWNER, profiled[0]).profile.rows == 2
