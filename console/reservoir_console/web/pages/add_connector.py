"""A form made from a connector class's own settings."""

from dataclasses import MISSING
from typing import Any

from nicegui import ui

from reservoir.errors import ReservoirError
from reservoir.keys import BadKeys, Definition, Secret
from reservoir.web import Admin
from reservoir_connectors.cluster.managing import add_connector
from reservoir_connectors.configs import connector_classes, definitions, find_class
from reservoir_connectors.hiding import is_secret_key
from reservoir_console.web.frame import page
from reservoir_console.web.pages.connectors import short_class
from reservoir_console.web.parts.controls import field, form, link
from reservoir_console.web.parts.text import heading, icon, section, tag
from reservoir_console.web.readings import CONNECTORS
from reservoir_console.web.urls import url
from reservoir_console.web.visit import Visit

_SPOOL = "With the keys of the SpoolDir connector"
# What the classes that ship with us are for, by their entry points.
_PURPOSES = {
    "FolderSource": ("folder", "Folder", "CSV, JSON, XML, Excel and Parquet files"),
    "JdbcSource": ("storage", "Database", "Tables of PostgreSQL, MySQL or SQLite, by polling"),
    "PostgresConnector": ("bolt", "PostgreSQL changes", "Every insert, update and delete"),
    "FileStreamSource": ("subject", "Log file", "Lines, as they are appended"),
    "SearchSource": ("manage_search", "Search index", "Documents of Elasticsearch or OpenSearch"),
    "HdfsSource": ("dns", "HDFS", "Files that an HDFS sink wrote"),
    "SpoolDirCsv": ("move_to_inbox", "Spooled CSV", _SPOOL),
    "SpoolDirJson": ("move_to_inbox", "Spooled JSON", _SPOOL),
    "SpoolDirJsonText": ("move_to_inbox", "Spooled JSON, as text", _SPOOL),
    "SpoolDirAvro": ("move_to_inbox", "Spooled Avro", _SPOOL),
    "SpoolDirLines": ("move_to_inbox", "Spooled lines", _SPOOL),
    "SpoolDirBinary": ("move_to_inbox", "Spooled binary files", _SPOOL),
    "JdbcSink": ("storage", "Database", "Rows into PostgreSQL, MySQL or SQLite"),
    "SearchSink": ("manage_search", "Search index", "Documents into Elasticsearch or OpenSearch"),
    "HdfsSink": ("dns", "HDFS", "Partitioned files"),
    "FileStreamSink": ("subject", "Text file", "One line for each record"),
}
_USUAL = ("topic", "topics", "topic.prefix", "connection.user", "connection.password", "database.password")


@page("/add-connector", "Add a connector", rule=Admin, nav="/connectors")
async def add(visit: Visit) -> None:
    if kind := visit.param("class"):
        _Form(visit, *await visit.work(find_class, kind))
        return
    heading("Add a connector", "Pick what it reads or writes.")
    classes = await visit.work(connector_classes)
    # One class may go by several names.
    named = {point.attr: (name, is_sink) for name, (is_sink, point) in sorted(classes.items(), reverse=True)}
    for title, sinks in (("Sources", False), ("Sinks", True)):
        own = {attr: name for attr, (name, is_sink) in named.items() if is_sink == sinks}
        with section(title), tag("div", classes="choices"):
            for attr in dict.fromkeys([*filter(own.__contains__, _PURPOSES), *sorted(own)]):
                picture, label, about = _PURPOSES.get(attr, ("cable", attr, own[attr].rpartition(".")[2]))
                with link("", url("/add-connector", **{"class": own[attr]})):
                    icon(picture)
                    tag("strong", label)
                    tag("span", about)


class _Form:
    def __init__(self, visit: Visit, kind: str, is_sink: bool, connector_type: Any) -> None:
        self._visit, self._kind = visit, kind
        self._fields: dict[str, ui.input | ui.select] = {}
        settings = {
            one.names[0]: one for one in definitions(connector_type, is_sink) if "*" not in one.names[0]
        }
        del settings["connector.class"]
        usual = [key for key, one in settings.items() if one.default is MISSING or key in _USUAL]
        heading(
            f"Add a {short_class(kind)}",
            "A secret may be given as `${env:NAME}`, to keep it out of the file.",
        )
        with tag("div", classes="card narrow"), form("Add the connector", self._add) as buttons:
            for key in usual:
                self._field(settings.pop(key))
            with tag("details") as self._more:
                tag("summary", f"More settings ({len(settings)})")
                with tag("div", classes="stack"):
                    for one in settings.values():
                        self._field(one)
                    self._others = ui.textarea("Other keys").props("autogrow")
                    self._others.props["hint"] = (
                        "One key=value on each line, as for transforms and converters."
                    )
        with buttons:
            link("Cancel", "/connectors", "quiet")

    def _field(self, one: Definition) -> None:
        key, default = one.names[0], one.default_text
        label = f"{key} (required)" if one.default is MISSING else key
        hint = one.doc.replace("`", "") + (f" Default: {default}" if default else "")
        if choices := ("true", "false") if one.type is bool else one.choices:
            self._fields[key] = ui.select(list(choices), label=label, clearable=True)
            self._fields[key].props["hint"] = hint
        else:
            self._fields[key] = field(label, hint=hint, secret=one.type is Secret or is_secret_key(key))

    def _keys(self) -> dict[str, str]:
        lines = [line.partition("=") for line in self._others.value.splitlines() if line.strip()]
        if not all(sign for _, sign, _ in lines):
            raise ReservoirError("A line of the other keys has no `=`. Write each as `key=value`.")
        given = {key: str(one.value) for key, one in self._fields.items() if one.value}
        return {
            "connector.class": self._kind,
            **given,
            **{key.strip(): text.strip() for key, _, text in lines},
        }

    async def _add(self) -> None:
        try:
            name = await self._visit.call(add_connector, self._keys())
        except ReservoirError as error:
            self._mark(error.faults if isinstance(error, BadKeys) else {})
            raise
        CONNECTORS.forget()
        ui.navigate.to(url("/connectors", name))

    def _mark(self, faults: dict[str, str]) -> None:
        for key, one in self._fields.items():
            fault = f"This {faults[key]}".replace("`", "") if key in faults else None
            one.props.update({"error": bool(fault), "error-message": fault})
            if fault and self._more in one.ancestors():
                self._more.props["open"] = True
