"""The `publish` step: a step's rows go to a PostgreSQL table, in one transaction."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from reservoir.errors import ReservoirError
from reservoir.jobs.work import Action, Doing, Kind
from reservoir.providers import REFERENCE
from reservoir.words import ModelError, Word, Words
from reservoir.yaml_nodes import Node, chosen
from reservoir_connectors.hiding import hide, secrets_of
from reservoir_connectors.providers import resolve

_MODES = {mode: mode for mode in ("replace", "append", "merge")}
_CONNECTION = {"publish": "connection.url", "user": "connection.user", "password": "connection.password"}


@dataclass(frozen=True, repr=False)
class Publication:
    connection: Mapping[str, Word]  # as written: references are looked up only while the step runs
    input: Word
    table: Word
    mode: str
    key: Words

    def __call__(self, doing: Doing) -> int:
        from reservoir_connectors.jdbc.database import open_database
        from reservoir_connectors.jdbc.publishing import Publishing
        from reservoir_connectors.jdbc.settings import SINK_KEYS

        keys, _ = resolve(self.connection, doing.project.root)
        _require_postgresql(Word(keys["connection.url"], self.connection["connection.url"].place))
        sink = {"table.name.format": self.table, "auto.create": "true", "auto.evolve": "true"}
        settings = SINK_KEYS.parse(keys | sink)
        with closing(open_database(settings.address, doing.project.root, writable=True)) as database:
            try:
                with database.errors(f"publish to table {self.table}"), database.engine.begin() as connection:
                    return Publishing(self, database, settings, connection).write(doing)
            except ReservoirError as error:
                raise ReservoirError(f"{hide(str(error), secrets_of(keys))} Nothing was published.") from None


def _require_postgresql(url: Word) -> None:
    from reservoir_connectors.jdbc.address import parse_address

    try:
        kind = parse_address(url).kind
    except ValueError as error:
        raise ModelError(url, f"`publish` {error}") from None
    if kind != "postgresql":
        raise ModelError(url, f"`publish` writes to PostgreSQL, not to {kind}. Use the JDBC sink for that.")


def _read(keys: Mapping[str, Node], folder: Path) -> Action:
    mode = chosen(keys["mode"].word(), _MODES, "mode") if "mode" in keys else "replace"
    if mode == "merge" and "key" not in keys:
        raise keys["mode"].error("`mode: merge` needs `key`: the columns that tell rows apart. Add it.")
    if not REFERENCE.search(url := keys["publish"].word()):
        _require_postgresql(url)
    publication = Publication(
        {name: keys[key].word() for key, name in _CONNECTION.items() if key in keys},
        keys["input"].word(),
        keys["table"].word(),
        mode,
        keys["key"].words() if "key" in keys else (),
    )
    return Action(publication, input=publication.input, adds=mode == "append")


KIND = Kind(_read, required=("input", "table"), optional=("mode", "key", "user", "password"))
