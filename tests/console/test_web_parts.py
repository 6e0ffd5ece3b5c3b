"""The console's parts that need no browser."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import combinations, pairwise

import pytest

from reservoir.errors import Unavailable
from reservoir.lineage import Edge, Node
from reservoir.persist.traffic import Meter
from reservoir_console.web.parts.layout import lay_out
from reservoir_console.web.polling import Poller
from reservoir_console.web.survey import Condition, Failure, Survey, excerpt
from reservoir_console.web.urls import page_of, safe_href, url
from support import wait_until
from topics import make_feed


@pytest.mark.parametrize("seed", range(40))
def test_in_any_graph_no_box_meets_another_or_an_edge(seed):
    chance, has_cycles = random.Random(seed), seed % 2
    nodes = list(range(chance.randint(1, 30)))
    pairs = [chance.choices(nodes, k=2) for _ in range(chance.randint(0, 45))]
    edges = [tuple(pair if has_cycles else sorted(pair)) for pair in pairs]
    chance.shuffle(nodes)

    layout = lay_out(nodes, [*edges, (0, "unknown")])

    places = layout.places.values()
    assert all(0 <= column < layout.columns and 0.499 < row < layout.rows - 0.499 for column, row in places)
    assert all(one[0] != other[0] or abs(one[1] - other[1]) > 0.999 for one, other in combinations(places, 2))
    assert layout.routes.keys() == {edge for edge in edges if edge[0] != edge[1]}
    for (source, target), route in layout.routes.items():
        assert (route[0], route[-1]) == (layout.places[source], layout.places[target])
        assert {there[0] - here[0] for here, there in pairwise(route)} in (
            [{1}, {-1}] if has_cycles else [{1}]
        )
        assert all(
            bend[0] != column or abs(bend[1] - row) > 0.5 for bend in route[1:-1] for column, row in places
        )


def test_of_a_thousand_tables_the_failing_and_the_newest_are_shown_with_what_feeds_them():
    edges = [Edge(Node("topic", f"t{number}"), Node("table", f"t{number}")) for number in range(1000)]
    nodes = {edge.source: Condition() for edge in edges}
    nodes |= {
        edge.target: Condition(updated=datetime.fromtimestamp(n + 1, UTC)) for n, edge in enumerate(edges)
    }
    whole = Survey(nodes, edges, [Failure(edges[3].target, "It broke.")])

    assert set(excerpt(whole, "", 6).edges) == {edges[3], edges[999], edges[998]}
    assert excerpt(whole, "T500", 6).edges == [edges[500]]


def test_many_pages_share_one_reading_until_it_is_forgotten(offline_project):
    readings = []
    poller = Poller(lambda project: readings.append(project) or len(readings), seconds=3600)

    with ThreadPoolExecutor(8) as tabs:
        assert set(tabs.map(poller, [offline_project] * 50)) == {1}
    poller.forget()
    assert poller(offline_project) == 2


def test_a_reading_that_hangs_holds_no_page_up_and_its_error_reaches_them(offline_project):
    answered = threading.Event()

    def read(project):
        answered.wait()
        raise Unavailable("Kafka is away.")

    poller = Poller(read)
    assert poller.if_ready(offline_project) is None
    answered.set()
    with pytest.raises(Unavailable):
        poller(offline_project)


def test_lag_is_what_the_table_has_not_stored(make_project):
    feed, meter = make_feed(make_project, partitions=2), Meter()

    def lag():
        return meter.read(feed.project, {feed.topic: feed.table, "gone": "gone"})[feed.topic].lag

    feed.send_ids(range(5))
    wait_until(lambda: lag() == 5)
    feed.persist()
    feed.send_ids(range(2), partition=1)
    wait_until(lambda: lag() == 2)


def test_a_name_stays_one_part_of_an_address_and_no_address_is_a_script():
    assert page_of("document", "a/b?c#d") == "/documents/a%2Fb%3Fc%23d"
    assert url("/query", sql="a&b", table=None, y=["m", "n"]) == "/query?sql=a%26b&y=m&y=n"
    assert [safe_href(href) for href in ("javascript:1", " javascript:1", "data:,", "/a")] == [
        None,
        None,
        None,
        "/a",
    ]
