"""What a format's reader hands over: a draft, or the reason why there is none."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from reservoir_imp.model import Converted, Status


@dataclass(frozen=True)
class Draft:
    """A file's contents, as the file spells them. Titles and dates are candidates, best first."""

    paragraphs: Iterable[str]  # read once, and no further than the limit on text
    titles: Sequence[str] = ()
    authors: Sequence[str] = ()
    dates: Sequence[str] = ()
    prose: bool = True  # whether the first lines may be a title and a byline


class Refused(Exception):
    """If this is raised among a draft's paragraphs, those before it are kept."""

    def __init__(self, status: Status, problem: str) -> None:
        super().__init__(problem)
        self.status: Status = status

    def of(self, format: str) -> Converted:
        return Converted(format=format, status=self.status, problem=str(self))


def encrypted() -> Refused:
    return Refused("encrypted", "The file is encrypted. Save a copy without a password or protection.")


def corrupt(cause: str) -> Refused:
    cause = cause.encode(errors="replace").decode()  # it may quote the file
    remedy = "Save it again from the program that made it, or restore it from a backup."
    return Refused("corrupt", f"The file is damaged, or is not what its name says: {cause}. {remedy}")


def too_large(cause: str) -> Refused:
    return Refused("too large", f"{cause}. Split it into smaller files.")


def unsupported(what: str, better: str) -> Refused:
    return Refused("unreadable", f"Reservoir does not read {what}. Open the file and save it as {better}.")
