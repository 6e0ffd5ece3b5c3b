import random

from reservoir.access.principal import OWNER
from reservoir_datavault.api.story import story_of
from vaults import day, load_rows, write_model


def told(project, view, *key):
    """Oldest first: the day of January, what happened, and the values from then on."""
    return [
        (int(one.time[8:10]) - 1, one.kind, {label: after for label, (_, after) in one.values.items()})
        for one in story_of(project, OWNER, view, list(key)).changes[::-1]
    ]


def test_a_timeline_tells_each_change_deletion_and_return_of_any_history(offline_project):
    chance = random.Random(seed := random.randrange(2**32))
    print("seed", seed)
    states = [1, *chance.choices([1, 2, None], k=25)]
    events = [{"id": "k", "at": day(at), "v": v, "gone": v is None} for at, v in enumerate(states)]
    load_rows(offline_project, "t", chance.sample(events, len(events)))
    write_model(
        offline_project,
        """
sources: {t: {deleted: gone}}
hubs: {thing: {key: id, from: t}}
satellites: {state: {of: thing, from: t, columns: [v], effective: at}}
references: {codes: {from: t, key: id, columns: [v], effective: at}}
""",
    )
    expected = [
        (at, "ended", {}) if now is None else (at, "changed" if before else "began", {"v": now})
        for at, (before, now) in enumerate(zip([None, *states], states, strict=False))
        if before != now
    ]

    assert told(offline_project, "hub_thing", "k") == expected
    assert told(offline_project, "ref_codes", "k") == expected
    now = story_of(offline_project, OWNER, "hub_thing", ["k"]).now
    assert now == ({"sat_state": {"v": states[-1]}} if states[-1] else {})


def test_a_timeline_follows_sets_of_rows_and_links_that_end(offline_project):
    phones = [(1, "home", "11"), (1, "work", "22"), (2, "home", "33")]
    load_rows(
        offline_project, "phones", [{"id": 1, "at": day(at), "kind": k, "no": n} for at, k, n in phones]
    )
    load_rows(
        offline_project, "homes", [{"id": 1, "at": day(at), "town": t} for at, t in enumerate("aba", 1)]
    )
    write_model(
        offline_project,
        """
hubs: {person: {key: id, from: homes}, town: {key: town, from: homes}}
links: {home: {from: homes, hubs: {person: id, town: town}}}
satellites:
  phones: {of: person, from: phones, columns: [kind, "no"], multi_active: kind, sets: true, effective: at}
  stays: {of: home, from: homes, driving_key: person, effective: at}
""",
    )

    assert told(offline_project, "hub_person", "1") == [
        (1, "began", {"no (home)": "11", "no (work)": "22"}),
        (2, "changed", {"no (home)": "33", "no (work)": None}),
    ]
    assert told(offline_project, "link_home", "1", "a") == [
        (1, "began", {}),
        (2, "ended", {}),
        (3, "began", {}),
    ]
