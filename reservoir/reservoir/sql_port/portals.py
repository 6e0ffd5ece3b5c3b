"""A portal is a statement with its parameters, and what is left of its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import pyarrow as pa

from reservoir.access.rights import Rights
from reservoir.sql_port.encoding import NO_ROWS, Rows, encode
from reservoir.sql_port.failures import Refusal
from reservoir.sql_port.spool import Spool
from reservoir.sql_port.types import Sent, sent_as

_STEP_ROWS, _STEP_BYTES = 16_384, 8 * 2**20  # encoded at once


class Portal:
    """Its rows come from a query, or are a table of text and integers."""

    def __init__(
        self, source: Spool | pa.Table, names: Sequence[str | None] = (), rights: Rights | None = None
    ) -> None:
        self.rights = rights  # under which the query began
        self._spool = source if isinstance(source, Spool) else None
        self._table = None if isinstance(source, Spool) else source
        self._batch = self._table.to_batches()[0] if self._table else None
        self._names, self._encoded = names, NO_ROWS
        self.begun = False
        self._broken = False  # a read failed, so the client may have lost rows
        self._formats: Sequence[bool] = ()
        self._encoded_from: pa.RecordBatch | None = None

    @cached_property
    def columns(self) -> list[tuple[str, Sent]]:
        if self._table is not None:
            return [
                (field.name, sent_as("INTEGER" if field.type == pa.int32() else "VARCHAR"))
                for field in self._table.schema
            ]
        assert self._spool
        columns = self._spool.columns()
        names = self._names if len(self._names) == len(columns) else [None] * len(columns)
        return [
            (name or own, replace(sent_as(kind), zone=self._spool.zone))
            for name, (own, kind) in zip(names, columns, strict=True)
        ]

    def take_notes(self) -> list[str]:
        notes = self._spool.notes if self._spool else []
        taken, notes[:] = notes.copy(), []
        return taken

    def rows(self, most: int | None, binary: Sequence[bool]) -> Iterator[Rows]:
        """The next rows. Those that were encoded ahead are encoded again if the formats have changed."""
        if self._broken:
            raise Refusal("55000", "An earlier read of this cursor failed. Close it, and declare it again.")
        self.begun = self._broken = True
        if len(self._encoded) and binary != self._formats:
            assert self._encoded_from
            self._encode(self._encoded_from[-len(self._encoded) :], binary)
        while most != 0 and (len(self._encoded) or self._advance(binary)):
            taken, self._encoded = self._encoded.split(most or len(self._encoded))
            most = most and most - len(taken)
            yield taken
        self._broken = False

    def finish(self) -> None:
        """Wait for a query with no rows to end. Were it cut short, its process could not be used again."""
        if self._spool:
            self._spool.batch()

    def close(self) -> None:
        self._batch, self._encoded, self._encoded_from = None, NO_ROWS, None
        if self._spool:
            self._spool.close()

    def _advance(self, binary: Sequence[bool]) -> bool:
        if not (batch := self._batch or (self._spool and self._spool.batch())):
            self.close()
            return False
        step = max(min(_STEP_ROWS, _STEP_BYTES * len(batch) // max(batch.nbytes, 1)), 1)
        self._batch = batch[step:]
        self._encode(batch[:step], binary)
        return True

    def _encode(self, batch: pa.RecordBatch, binary: Sequence[bool]) -> None:
        self._encoded = encode(batch, [sent for _, sent in self.columns], binary)
        self._encoded_from, self._formats = batch, binary
