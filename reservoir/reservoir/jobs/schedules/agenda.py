"""Where a job's schedule stands, and what it owes. It is stored, so a restart forgets nothing."""

from collections.abc import Iterable
from datetime import datetime

import msgspec
from msgspec import field
from sqlalchemy import select

from reservoir.jobs.runs import Occasion
from reservoir.project import Project
from reservoir.store.database import transaction
from reservoir.store.tables import job_agendas


class Seen(msgspec.Struct, frozen=True):
    """One table, when we last looked."""

    table_id: str
    version: int
    at: datetime
    changed: int | None = None  # the last version that changed its rows
    written: datetime | None = None  # its writer's last commit


class Agenda(msgspec.Struct):
    schedule: str  # the one that all this is about
    began: datetime
    digest: str = ""  # the job's, when it was last considered
    reached: datetime | None = None  # the periods that end by then have been dealt with
    seen: dict[str, Seen] = field(default_factory=dict)
    from_the_start: bool = False  # it watched its tables before they were there, and so owes every period
    waiting_since: datetime | None = None  # for the period after `reached`; None once that has timed out
    running: Occasion | None = None  # until its run has ended, however often it is killed
    owed: list[Occasion] = field(default_factory=list)
    failed: list[Occasion] = field(default_factory=list)  # tried again when the job is edited
    problem: str | None = None  # what went wrong last, outside any run

    def owe(self, occasions: Iterable[Occasion]) -> None:
        """One that is owed already for the same period, or likewise for none, gives way."""
        if new := {occasion.period: occasion for occasion in occasions}:
            self.owed = list(({occasion.period: occasion for occasion in self.owed} | new).values())
            self.failed = [occasion for occasion in self.failed if occasion.period not in new]

    def take(self) -> Occasion | None:
        if not self.running and self.owed:
            self.running = self.owed.pop(0)
        return self.running


def stored_agenda(project: Project, job: str, schedule: str) -> Agenda | None:
    """None if there is none for this schedule: the agenda of an earlier one does not count."""
    with transaction(project) as connection:
        stored = connection.scalar(select(job_agendas.c.agenda).where(job_agendas.c.job == job))
    agenda = msgspec.json.decode(stored, type=Agenda) if stored else None
    return agenda if agenda and agenda.schedule == schedule else None


def store_agenda(project: Project, job: str, agenda: Agenda) -> None:
    stored = msgspec.json.encode(agenda, enc_hook=str).decode()
    with transaction(project) as connection:
        connection.execute(job_agendas.delete().where(job_agendas.c.job == job))
        connection.execute(job_agendas.insert().values(job=job, agenda=stored))
