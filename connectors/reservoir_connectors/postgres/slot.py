"""The replication slot, which holds the log for us, and how we know that it is ours."""

import hashlib
import re
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import psycopg

from reservoir.durable import replace_file
from reservoir.state import LocalState
from reservoir_connectors.postgres.offsets import DEBEZIUMS_PUBLICATION
from reservoir_connectors.postgres.publication import Publication, mark
from reservoir_connectors.postgres.server import Connection, connect, explained
from reservoir_connectors.postgres.settings import Settings

_FIND = """
    SELECT database IS NOT DISTINCT FROM current_database(), plugin::text, wal_status = 'lost',
        coalesce(confirmed_flush_lsn - '0/0', 0)::int8, coalesce(pg_current_wal_lsn() - restart_lsn, 0)::int8,
        nullif(pg_size_bytes(current_setting('max_slot_wal_keep_size')), -1)
    FROM pg_replication_slots WHERE slot_name = %s
"""


@dataclass(frozen=True)
class Slot:
    in_our_database: bool
    plugin: str | None
    invalidated: bool
    confirmed: int
    retained_bytes: int
    most_bytes: int | None  # beyond which the server gives the slot up


def find_slot(connection: Connection, name: str) -> Slot | None:
    row = connection.execute(_FIND, [name]).fetchone()
    return Slot(*row) if row else None


def held_slots(settings: Settings, name: str, root: Path) -> dict[str, Slot]:
    """A connector's slots, whether or not it is running."""
    with explained(settings), closing(connect(settings)) as connection:
        return Owner(settings, name, root).slots(connection)


def drop_slot(connection: Connection, name: str) -> None:
    when_free(lambda: connection.execute("SELECT pg_drop_replication_slot(%s)", [name]))


def when_free(use: Callable[[], object]) -> None:
    """The server takes a moment to notice that a slot's last reader has gone."""
    for _ in range(50):
        with suppress(psycopg.errors.ObjectInUse):
            use()
            return
        time.sleep(0.1)
    use()


class Owner:
    """A slot carries no note of who made it. It is ours by its name, our publication's comment or a receipt.

    The comment serves on any worker. The receipt, a file, serves where the publication is someone else's.
    """

    def __init__(self, settings: Settings, name: str, root: Path) -> None:
        self._settings, self._root, self.name = settings, root, name
        readable = re.sub("[^a-z0-9]", "_", name.lower())[:40]
        self._own_name = f"reservoir_{readable}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        given = settings.publication_autocreate_mode == "disabled"
        self.slot = settings.slot_name or self._own_name
        self.publication = settings.publication_name or (DEBEZIUMS_PUBLICATION if given else self._own_name)

    def owns(self, slot: str, publication: Publication) -> bool:
        return slot in (self._own_name, self._received()) or publication.comment() == mark(self.name, slot)

    def claim(self, slot: str) -> None:
        if slot != self._own_name and slot != self._received():
            replace_file(self._receipt(), slot.encode())

    def slots(self, connection: Connection) -> dict[str, Slot]:
        """Ours, in this database."""
        publication = self._publication(connection)
        names = {self._own_name, self.slot, self._received() or self.slot}
        found = {name: find_slot(connection, name) for name in names if self.owns(name, publication)}
        return {name: slot for name, slot in found.items() if slot and slot.in_our_database}

    def release(self, connection: Connection) -> list[str]:
        """Drop our slots and our publication. Gives the names of those slots."""
        for name in (ours := list(self.slots(connection))):
            drop_slot(connection, name)
        self._publication(connection).drop_if_ours()
        self._receipt().unlink(missing_ok=True)
        return ours

    def _publication(self, connection: Connection) -> Publication:
        return Publication(connection, self._settings, self.publication, self.name)

    def _receipt(self) -> Path:
        return LocalState(self._root / "data").folder("connect", "slots") / self._own_name

    def _received(self) -> str | None:
        return self._receipt().read_text() if self._receipt().exists() else None
