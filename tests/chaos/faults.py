"""The faults. Each makes sure that it has struck, mends what it broke, and sees every partition move on."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import psutil

from chaos.checkers import Violation
from chaos.scene import SESSION


def kill(scene, moment=None, inside=False):
    worker = scene.victim()
    scene.workers.members.remove(worker)
    if moment:
        _spring(scene, worker, moment, "kill", inside)
        scene.until(f"{worker} dies", lambda: worker.poll() is not None)
    else:
        scene.pause(0.5)
    worker.kill()
    scene.workers.join()
    scene.recovery()


def freeze(scene, moment=None, inside=False):
    """Suspend a worker until the others have stored its partitions past what it holds."""
    worker = scene.victim()
    if moment:
        _spring(scene, worker, moment, "freeze", inside)
    else:
        scene.pause(0.5)
        worker.process.suspend()
    scene.until(f"{worker} is suspended", lambda: worker.process.status() == psutil.STATUS_STOPPED)
    time.sleep(SESSION)
    scene.recovery()
    worker.process.resume()


def fail(scene, moment):
    _spring(scene, scene.victim(), moment, "fail")
    scene.recovery()


def _spring(scene, worker, moment, action, inside=False):
    before = worker.count("sprung")
    worker.set_trap(moment, action, scene.random.random() * inside)
    scene.until(f"{worker} reaches `{moment}`", lambda: worker.count("sprung") > before)


def leave_and_join(scene):
    worker = scene.victim()
    scene.workers.members.remove(worker)
    worker.terminate()
    _succeeds(scene, worker)
    scene.workers.join()
    scene.recovery()


def rival(scene):
    _succeeds(scene, scene.workers.start("--until-caught-up", "--workers", "1"))
    scene.recovery()


def _succeeds(scene, worker):
    scene.until(f"{worker} ends", lambda: worker.poll() is not None)
    worker.kill()
    if worker.poll():
        raise Violation(f"{worker} ended with status {worker.poll()}; see {worker.log}")


def kill_broker(scene):
    scene.all_under_way()  # `persist` refuses to start without a broker
    scene.pause(0.5)
    with scene.outages.one():
        scene.broker.restart()
        scene.recovery()


def kill_registry(scene):
    with scene.outages.one():
        scene.registry.kill()
        time.sleep(1)  # records with an unknown schema id keep coming, so workers ask it meanwhile
        scene.registry.restart()
        scene.recovery()


def kill_name_node(scene):
    scene.pause(0.5)
    with scene.outages.one():
        scene.storage.restart_namenode()
        scene.recovery()


def fill_disk(scene):
    with scene.outages.one(), scene.storage.full(scene.workers.members):
        scene.more("a write fails", partial(scene.workers.count, "failed"))
        scene.pause(1)
    scene.recovery()


@dataclass(frozen=True)
class Fault:
    name: str
    strike: Callable
    weight: int = 3  # slow ones are rarer
    lakes: tuple[str, ...] = ("local", "hdfs")


FAULTS = [
    Fault("kill at a random moment", kill, 6),
    Fault("kill inside a commit", partial(kill, moment="checked", inside=True)),
    Fault("kill between rejects and rows", partial(kill, moment="rejects stored")),
    Fault("zombie at a random moment", freeze),
    Fault("zombie before its check", partial(freeze, moment="staged")),
    Fault("zombie after its check", partial(freeze, moment="checked")),
    Fault("zombie inside its commit", partial(freeze, moment="checked", inside=True)),
    Fault("worker leaves and joins", leave_and_join, 4),
    Fault("rival catches up", rival, 2),
    Fault("failed file write", partial(fail, moment="writing"), 4),
    Fault("failed commit", partial(fail, moment="checked")),
    Fault("commit's reply lost", partial(fail, moment="published"), 5),
    Fault("full disk", fill_disk, 2, ("local",)),
    Fault("registry killed", kill_registry, 1),
    Fault("broker killed", kill_broker, 1),
    Fault("name node killed", kill_name_node, 2, ("hdfs",)),
]


def schedule(kinds, random):
    """Every kind once, and from then on by weight."""
    yield from random.sample(kinds, len(kinds))
    while True:
        yield from random.choices(kinds, [kind.weight for kind in kinds])
