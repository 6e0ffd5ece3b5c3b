"""`reservoir persist`: this process is one worker, and starts the others."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, MutableSequence
from contextlib import nullcontext
from importlib import import_module
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

from reservoir.errors import ReservoirError, suggestion
from reservoir.naming import table_of
from reservoir.process import calm_collector, lean_process
from reservoir.project import Project, open_project
from reservoir.roles import Duty

RECORDS_PER_WORKER = 500_000  # with fewer, starting a process costs more than it saves
Share = dict[int, int] | None  # partitions with their ends; None for whatever the group assigns


def persist(
    project: Project, name: str, workers: int | None, bounded: bool, on_progress: Callable[[int, int], None]
) -> bool:
    """Store one topic, and say whether that ended by itself. `on_progress` gets records done and expected."""
    spawn = multiprocessing.get_context("spawn")  # deltalake does not survive a fork
    counts = spawn.RawArray("q", max(workers or 0, os.cpu_count() or 1, project.settings.persist.workers))
    children: list[tuple[BaseProcess, Connection]] = []

    def start_children(count: int) -> None:
        for index in range(len(children) + 1, count):
            ours, theirs = spawn.Pipe()
            child = spawn.Process(target=_child, args=(project.root, name, counts, index, theirs))
            child.start()
            theirs.close()
            children.append((child, ours))

    try:
        start_children(workers or 1)  # they load their libraries while we plan
        shares, expected = _plan(project, name, workers, bounded)
        start_children(len(shares))
        for index, (_, pipe) in enumerate(children, start=1):
            pipe.send(shares[index] if index < len(shares) else {})
        duty = _duty(0)
        _work(project, duty, name, shares[0], counts, lambda: on_progress(sum(counts), expected))
        while bounded and not duty.stop.is_set() and not all(pipe.poll(0.02) for _, pipe in children):
            on_progress(sum(counts), expected)
        for _, pipe in children if bounded and not duty.stop.is_set() else []:
            _collect(pipe)
    finally:
        for child, _ in children:
            child.terminate()
        for child, _ in children:
            child.join()
    on_progress(sum(counts), expected)
    return not duty.stop.is_set()


def _plan(project: Project, name: str, workers: int | None, bounded: bool) -> tuple[list[Share], int]:
    cluster = project.cluster()
    topic = cluster.describe(name)
    if topic is None and bounded:
        hint = suggestion(name, cluster.topic_names()) or " Produce to it first, or check its name."
        raise ReservoirError(f"Kafka at {cluster.servers} has no topic {name}.{hint}")
    if topic is None or not bounded:
        return [None] * (workers or project.settings.persist.workers), 0
    from reservoir.persist.marks import stored_positions

    head = project.lake.table(table_of(project.settings, name)).snapshot()
    oldest, ends = cluster.offsets(topic, "oldest"), cluster.offsets(topic, "stable")
    stored = stored_positions(head, topic.id, ends)
    lags = {number: max(0, end - max(stored[number] or 0, oldest[number])) for number, end in ends.items()}
    workers = workers or min(os.cpu_count() or 1, 1 + sum(lags.values()) // RECORDS_PER_WORKER)
    shares: list[dict[int, int]] = [{} for _ in range(min(workers, len(ends)))]
    for number in sorted(ends, key=lags.__getitem__, reverse=True):
        min(shares, key=lambda share: (sum(map(lags.__getitem__, share)), len(share)))[number] = ends[number]
    return list(shares), sum(lags.values())


def _work(
    project: Project,
    duty: Duty,
    name: str,
    share: Share,
    counts: MutableSequence[int],
    tick: Callable[[], None],
) -> None:
    from reservoir.persist.catch_up import catch_up
    from reservoir.persist.group import persist_forever

    def count(records: int) -> None:
        counts[duty.index] = records
        tick()

    calm_collector()
    if share is None:
        from reservoir.upkeep.chores import upkeep_beside

        with nullcontext() if duty.index else upkeep_beside(project, table_of(project.settings, name)):
            persist_forever(project, duty, lambda topics: [name] if name in topics else [], count)
    else:
        catch_up(project, duty, name, share, count)


def _duty(index: int) -> Duty:
    duty = Duty(index)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: duty.stop.set())
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    logging.getLogger("reservoir.kafka").propagate = False
    return duty


def _child(root: Path, name: str, counts: MutableSequence[int], index: int, pipe: Connection) -> None:
    lean_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # until it works, Ctrl-C is the parent's to handle
    threading.Thread(target=_die_with_parent, daemon=True).start()
    import_module("reservoir.persist.catch_up")
    try:
        if (share := pipe.recv()) != {}:
            _work(open_project(root), _duty(index), name, share, counts, lambda: None)
        pipe.send(None)
    except ReservoirError as error:
        pipe.send(str(error))
    sys.stderr.flush()
    os._exit(0)  # all is committed; taking the interpreter apart would only delay the parent


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _collect(pipe: Connection) -> None:
    try:
        failure = pipe.recv()
    except EOFError:
        failure = "A worker was killed before it had caught up. Nothing is lost: run this again."
    if failure:
        raise ReservoirError(failure)
