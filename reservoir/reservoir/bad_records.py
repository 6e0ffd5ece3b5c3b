"""Finding the records at fault when work on a whole batch fails."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from reservoir.errors import ReservoirError
from reservoir.records import Records

Result = TypeVar("Result")
Rejecter = Callable[[Records, Mapping[int, str]], None]  # raises, unless errors are tolerated


class BadRecords(ReservoirError):
    """Some records cannot be processed, now or later. Any other error is not blamed on a record."""

    def __init__(self, reasons: Mapping[int, str] | str) -> None:
        """Give a reason for each by its index, or one reason if it is not known which records are bad."""
        super().__init__(reasons if isinstance(reasons, str) else reasons[min(reasons)])
        self.reasons = {} if isinstance(reasons, str) else reasons


def refuse(bad: ArrayLike, reason: str) -> None:
    """Raise `BadRecords` for the records at which `bad` is true, if there are any."""
    if rows := np.flatnonzero(bad).tolist():
        raise BadRecords(dict.fromkeys(rows, reason))


def isolate(work: Callable[[Records], Result], records: Records, reject: Rejecter) -> Iterator[Result]:
    """Do `work` on all records that it can take, in order and in as few pieces as it allows."""
    if not len(records):
        return
    try:
        result = work(records)
    except BadRecords as error:
        reasons = error.reasons or ({0: str(error)} if len(records) == 1 else {})
    else:
        yield result
        return
    if reasons:
        reject(records, reasons)
        yield from isolate(work, records.take(np.delete(np.arange(len(records)), list(reasons))), reject)
    else:
        middle = len(records) // 2
        yield from isolate(work, records.slice(0, middle), reject)
        yield from isolate(work, records.slice(middle, len(records)), reject)
