"""The watched folders, as of their last scan."""

from collections.abc import Iterator

from reservoir_deploy.monitoring import metrics as m
from reservoir_deploy.monitoring.look import Look
from reservoir_deploy.monitoring.metrics import Sample
from reservoir_imp.stages.reports import list_folders


def measure(look: Look) -> Iterator[Sample]:
    for folder in {one.department: one for one in list_folders(look.project)}.values():
        indexed = folder.documents - folder.waiting - folder.unread
        for state, count in {"indexed": indexed, "waiting": folder.waiting, "unread": folder.unread}.items():
            yield m.DOCUMENTS(count, folder.department, state)
        yield m.FOLDER_PROBLEM(folder.problem is not None, folder.department)
