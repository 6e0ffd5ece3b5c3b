"""Measures the parts side by side, so that one that fails or hangs costs only its own samples."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import wait
from importlib import import_module
from weakref import WeakKeyDictionary

from reservoir.errors import ReservoirError, StackStopped
from reservoir.project import Project
from reservoir_deploy.monitoring import metrics as m
from reservoir_deploy.monitoring.background import in_background
from reservoir_deploy.monitoring.look import Look
from reservoir_deploy.monitoring.metrics import Sample
from reservoir_deploy.monitoring.rules import RULES, judge

ALERTING_PARTS = ("roles", "tables", "lag", "connectors", "slots", "jobs")
PARTS = (*ALERTING_PARTS, "marketplace", "scaling")  # the modules of `parts/`
PATIENCE = 30.0
Part = Callable[[Look], Iterator[Sample]]  # what it has yielded counts, even if it then raises
log = logging.getLogger(__name__)


class _Attempt:
    def __init__(self, name: str, part: Part, look: Look) -> None:
        self._name, self._began = name, time.monotonic()
        self._samples: list[Sample] = []
        self.outcome = in_background(lambda: self._run(part, look))

    def _run(self, part: Part, look: Look) -> list[Sample]:
        try:
            for sample in part(look):
                self._samples.append(sample)
        except StackStopped:  # its server is left out on purpose, or else its role is down
            return []
        except (ReservoirError, OSError) as error:
            return self._verdict(str(error))
        except Exception as error:
            log.exception("Could not measure the part %s", self._name)
            return self._verdict(f"It met an unexpected {type(error).__name__}.")
        return self._verdict("")

    def _verdict(self, failure: str) -> list[Sample]:
        took = time.monotonic() - self._began
        return [m.MEASURED(not failure, self._name, cause=failure), m.MEASURING(took, self._name)]

    def so_far(self) -> list[Sample]:
        late = f"It has given no answer for {time.monotonic() - self._began:.0f} s."
        verdict = self.outcome.result() if self.outcome.done() else self._verdict(late)
        return [*self._samples, *verdict]


_attempts: WeakKeyDictionary[Project, dict[str, _Attempt]] = WeakKeyDictionary()
_beginning = threading.Lock()


def measure(
    project: Project, only: Collection[str] = (), *, patience: float = PATIENCE, now: float | None = None
) -> list[Sample]:
    """Returns after `patience` seconds at the latest. A part that is still under way is never begun twice."""
    deadline = time.monotonic() + patience
    if unknown := sorted(set(only) - set(PARTS)):
        raise ReservoirError(f"The metrics have no part {unknown[0]!r}. The parts are {', '.join(PARTS)}.")
    with _beginning:
        parts = {name: _load(name) for name in only or PARTS if _applies(project, name)}
        look, attempts = Look(project, now), _attempts.setdefault(project, {})
        for name, part in parts.items():
            if name not in attempts or attempts[name].outcome.done():
                attempts[name] = _Attempt(name, part, look)
        ours = [attempts[name] for name in parts]
    wait([attempt.outcome for attempt in ours], deadline - time.monotonic())
    samples = [sample for attempt in ours for sample in attempt.so_far()]
    return samples if only else [*samples, *_firing(samples)]


def _applies(project: Project, part: str) -> bool:
    """The code of jobs is slow to load."""
    return part != "jobs" or any((project.root / "jobs").glob("*.y*ml"))


def _load(name: str) -> Part:
    part: Part = import_module(f"reservoir_deploy.monitoring.parts.{name}").measure
    return part


def _firing(samples: list[Sample]) -> list[Sample]:
    counts = Counter(alert.name for alert in judge(samples))
    return [m.FIRING(counts[rule.name], rule.name) for rule in RULES]
