"""What a grant gives, as values."""

import csv
from collections.abc import Iterable
from datetime import UTC, date, datetime

import msgspec

from reservoir.errors import ReservoirError

FOLDER, PROJECT = "folder:", "project:"  # a resource that begins with neither is a table or a view


class Terms(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    columns: tuple[str, ...] | None = None  # None: those that the table has when it is granted
    where: str | None = None
    masks: tuple[str, ...] = ()
    until: datetime | None = None  # the first moment at which it no longer holds

    @property
    def unrestricted(self) -> bool:
        return self.columns is None and self.where is None and not self.masks

    def without_filter(self) -> "Terms":
        """A filter may name values, so only owners are shown it."""
        return msgspec.structs.replace(self, where=self.where and "(set by the owner)")

    @staticmethod
    def parse(written: object) -> "Terms":
        """From JSON. An unknown key is refused, since a misspelt restriction would give more."""
        if isinstance(written, dict) and isinstance(written.get("until"), str):
            written = written | {"until": end_of(written["until"])}
        try:
            return msgspec.convert(written, Terms)
        except ValueError as error:
            raise ReservoirError(
                f"Bad terms: {error}. The keys are columns, where, masks and until."
            ) from None


class Grant(msgspec.Struct, frozen=True):
    grantee: str
    resource: str
    terms: Terms
    by: str
    time: datetime
    identity: str = ""  # tells the table from a later one of its name
    types: dict[str, str] = {}  # the columns that it gives, as they were when it was made
    condition: str | None = None  # `terms.where`, checked and fit to run

    def holds(self, now: datetime) -> bool:
        return self.terms.until is None or now < self.terms.until


def grant_report(grant: Grant) -> dict[str, object]:
    """What commands and HTTP say of a grant. `columns` are those that it gives."""
    about = {"grantee": grant.grantee, "resource": grant.resource, "by": grant.by, "time": grant.time}
    terms = msgspec.structs.asdict(grant.terms) | {"unrestricted": grant.terms.unrestricted}
    return dict(msgspec.to_builtins(about | terms | {"columns": list(grant.types)}))


def is_guard(resource: str) -> bool:
    """Whether it is a folder or a project, which is granted whole or not at all."""
    return resource.startswith((FOLDER, PROJECT))


def resource_name(given: str) -> str:
    return given if is_guard(given) else given.lower()


def column_names(given: Iterable[str]) -> tuple[str, ...]:
    """Of lists such as `a, b`. In double quotes, a name may hold a comma."""
    return tuple(
        part.strip() for one in given for part in next(csv.reader([one], skipinitialspace=True)) or [""]
    )


def end_of(written: str) -> datetime:
    """A date includes its whole day. Without a zone, it is UTC."""
    try:
        if len(written) <= len("2024-01-31"):
            return datetime.combine(date.fromisoformat(written), datetime.max.time(), UTC)
        moment = datetime.fromisoformat(written)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ReservoirError(
            f"{written!r} is not a date. Write one like 2030-01-31 or 2030-01-31T08:00:00Z."
        ) from None
