"""What must hold during a run and after it. A checker raises `Violation` when it does not."""

import time
from collections import Counter

import reservoir
from chaos.workload import TABLE
from support import run_cli

_NUMBER = "decode(_key)::BIGINT"
_TALLY = f"""
    SELECT _partition, count(*) AS seen, count(DISTINCT n) AS different, min(n) AS lowest, max(n) AS highest
    FROM (
        SELECT _partition, {_NUMBER} AS n FROM {TABLE}
        UNION ALL SELECT _partition, {_NUMBER} FROM {TABLE}__rejects
    )
    GROUP BY ALL
"""
_ROWS = f"""
    SELECT {_NUMBER} AS n, _partition, _deleted, if(_deleted, NULL, {{
        id: id, happened: epoch_ms(happened), amount: amount, title: title, channel: channel
    }}) AS value
    FROM {TABLE}
"""
_REJECTS = f"SELECT {_NUMBER} AS n, _partition, value FROM {TABLE}__rejects"


class Violation(Exception):
    pass


def judge_tally(tally, before, partitions):
    """Each partition must show an unbroken run of its records, no shorter than `before`. Returns the lengths."""
    for row in tally:
        where, seen = f"in partition {row['_partition']}", row["seen"]
        if row["lowest"] < 0:
            raise Violation(f"a query saw an aborted record {where}")
        if seen > row["different"]:
            raise Violation(f"a query saw {seen - row['different']:,} repeated rows {where}")
        if lost := row["highest"] // partitions + 1 - seen:
            raise Violation(f"a query missed {lost:,} rows {where}")
    now = Counter({row["_partition"]: row["seen"] for row in tally})
    if fewer := before - now:
        raise Violation(f"a query saw {fewer.total():,} fewer rows than the query before it")
    return now


class Queries:
    """Queries files plus tail all along: mostly with a warm tail, as a service would, and now and then afresh."""

    def __init__(self, root, partitions, outages):
        self._root, self._partitions, self._outages = root, partitions, outages
        self.answered = self.failed = 0

    def run(self, stop):
        warm, seen = reservoir.open(self._root), Counter()
        while not stop.is_set():
            began = time.monotonic()
            project = warm if (self.answered + self.failed) % 4 else reservoir.open(self._root)
            try:
                tally = project.sql(_TALLY).to_pylist()
            except reservoir.ReservoirError as error:
                if not self._outages.since(began):
                    raise Violation(f"a query failed though every server was up: {error}") from error
                self.failed += 1
            else:
                seen = judge_tally(tally, seen, self._partitions)
                self.answered += 1
            stop.wait(min(max(time.monotonic() - began, 0.2), 1))  # leave the workers most of the machine


def stored_from(project, number):
    """How many records the files hold from this number on."""
    numbers = " UNION ".join(f"SELECT {_NUMBER} AS n FROM {table}" for table in (TABLE, f"{TABLE}__rejects"))
    return len(project.sql(f"FROM ({numbers}) WHERE n >= {number}", committed=True))


def check_contents(project, workload):
    """The stored files alone hold each committed record once, with its values, and nothing else."""
    for kind, stored, expected in [
        ("rows", _ROWS, workload.expected_rows()),
        ("rejects", _REJECTS, workload.expected_rejects()),
    ]:
        [found] = project.sql(differences(stored, expected), committed=True).to_pylist()
        if problems := [f"{count:,} {problem} {kind}" for problem, count in found.items() if count]:
            raise Violation(f"the table has {', '.join(problems)}")


def differences(stored, expected):
    """SQL that counts how two queries differ, each of which numbers its records in `n`."""
    return f"""
        SELECT
            count(stored.n) - count(DISTINCT stored.n) AS repeated,
            count(*) FILTER (stored.n IS NULL) AS lost,
            count(*) FILTER (expected.n IS NULL) AS unexpected,
            count(*) FILTER (stored.n = expected.n AND stored IS DISTINCT FROM expected) AS wrong
        FROM ({stored}) stored FULL JOIN ({expected}) expected ON stored.n = expected.n
    """


def check_verify(project):
    done = run_cli(project.root, "table", "verify", TABLE, check=False)
    if done.returncode:
        raise Violation(f"`reservoir table verify` failed: {done.stdout}{done.stderr}")
