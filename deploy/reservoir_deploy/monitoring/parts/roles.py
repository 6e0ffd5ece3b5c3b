"""The processes, and their disk."""

import shutil
from collections import Counter
from collections.abc import Iterator

from reservoir_deploy.monitoring import metrics as m
from reservoir_deploy.monitoring.look import Look
from reservoir_deploy.monitoring.metrics import Sample


def measure(look: Look) -> Iterator[Sample]:
    copies = look.status.roles
    running = Counter(copy.name for copy in copies if copy.state == "running")
    problems = Counter(problem.role for problem in look.status.problems)
    for role in dict.fromkeys(copy.name for copy in copies):
        yield m.ROLE_UP(running[role] > 0, role, cause=look.problem(role, None))
        yield m.ROLE_COPIES(running[role], role)
        yield m.ROLE_PROBLEMS(problems[role], role)
    for copy in copies:
        yield m.ROLE_RESTARTS(copy.restarts, copy.name, str(copy.index))
    yield m.DISK_FREE(shutil.disk_usage(look.project.state.folder()).free)
