from contextlib import closing

from reservoir.kafka.membership import Membership, SpreadMembership
from support import unique, wait_until


def test_a_new_topic_stops_no_other_and_a_new_member_gets_a_part_of_each(make_project):
    cluster = make_project().cluster()
    wide, narrow = (sorted(unique(kind) for _ in range(2)) for kind in ("wide", "narrow"))
    for name in wide + narrow:
        cluster.ensure_topic(name, 4 if name in wide else 1)
    first, second = [], []

    with closing(SpreadMembership(cluster, "group", 60, first.append)) as one:
        one._AFTERMATH = 600
        one.follow(wide)
        wait_until(lambda: one.poll() or first)
        one.follow(wide + narrow)
        wait_until(lambda: one.poll() or len(first[-1]) == 4)
        assert all(hand[name] == {0, 1, 2, 3} for hand in first for name in wide)

        one._AFTERMATH = 0
        with closing(SpreadMembership(cluster, "group", 60, second.append)) as other:
            other.follow(wide + narrow)
            wait_until(lambda: one.poll() or other.poll() or (second and len(first[-1]) == 3))

            assert first[-2] == {}  # it let go, and so committed, before the other began
            for hand in first[-1], second[-1]:
                assert sorted(map(len, hand.values())) == [1, 2, 2]

            one._AFTERMATH = 600
            one.follow(wide)
            one.follow([])  # within that rebalance
            assert first[-1] == {}


def test_a_worker_that_older_ones_keep_out_says_so_and_takes_over_when_they_go(make_project, caplog):
    cluster, old, new = make_project().cluster(), [], []
    topic = cluster.ensure_topic(unique("topic"), 2).name
    with closing(SpreadMembership(cluster, "group", 60, new.append)) as newer:
        with closing(Membership(cluster, "group", 60, old.append)) as older:
            older.follow([topic])
            wait_until(lambda: older.poll() or old)
            newer.follow([topic])
            wait_until(lambda: older.poll() or newer.poll() or newer.refusal)

            assert "another version" in newer.refusal
            assert newer.refusal in caplog.messages
            assert (old, new) == ([{topic: {0, 1}}], [])

        wait_until(lambda: newer.poll() or new)
        assert (new, newer.refusal) == ([{topic: {0, 1}}], None)
