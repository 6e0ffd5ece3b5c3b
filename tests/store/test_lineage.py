import random

from reservoir.lineage import Edge, Node, record, upstream


def test_upstream_follows_data_back_to_its_files_and_no_further(offline_project):
    file, connector = Node("file", "in/it's 100%?.csv"), Node("connector", "orders")
    topic, table = Node("topic", "orders"), Node("table", "orders")
    for source, target in [(file, connector), (connector, topic), (topic, table)] * 2:
        record(offline_project, source, target)

    assert upstream(offline_project, topic) == [Edge(connector, topic), Edge(file, connector)]
    assert len(upstream(offline_project, table)) == 3
    assert upstream(offline_project, file) == []


def test_upstream_agrees_with_a_plain_search_on_a_random_graph_with_cycles(offline_project):
    print("seed", seed := random.randrange(2**32))
    rng = random.Random(seed)
    nodes = [Node(kind, str(number)) for kind in ("topic", "table") for number in range(8)]
    edges = {Edge(rng.choice(nodes), rng.choice(nodes)) for _ in range(24)}
    for edge in edges:
        record(offline_project, edge.source, edge.target)

    for node in nodes:
        reached = {node}
        for _ in nodes:
            reached |= {edge.source for edge in edges if edge.target in reached}
        assert upstream(offline_project, node) == sorted(edge for edge in edges if edge.target in reached)
