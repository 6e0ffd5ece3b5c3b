"""What SET and SHOW reach."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version

from reservoir.jobs.sql_text import parser_rows
from reservoir.query.sql import text
from reservoir.sql_port.failures import Refusal

SCHEMA = "public"
MOST_VARIABLES, LONGEST_VALUE = 200, 1000
_DEFAULTS = {
    "application_name": "",
    "bytea_output": "hex",
    "client_encoding": "UTF8",
    "client_min_messages": "notice",
    "DateStyle": "ISO, MDY",
    "default_transaction_isolation": "read committed",
    "default_transaction_read_only": "on",
    "extra_float_digits": "1",
    "integer_datetimes": "on",
    "IntervalStyle": "postgres",
    "is_superuser": "off",
    "lc_collate": "C",
    "lc_ctype": "C",
    "max_identifier_length": "255",
    "max_index_keys": "32",
    "search_path": SCHEMA,
    "server_encoding": "UTF8",
    "server_version": "14.0",
    "server_version_num": "140000",
    "standard_conforming_strings": "on",
    "statement_timeout": "0",
    "TimeZone": "UTC",
    "transaction_isolation": "read committed",
    "transaction_read_only": "on",
}
_REPORTED = (
    *(
        "application_name",
        "client_encoding",
        "DateStyle",
        "integer_datetimes",
        "IntervalStyle",
        "is_superuser",
    ),
    *("server_encoding", "server_version", "standard_conforming_strings", "TimeZone"),
)
# These never change. Each may be set to what matches, which means the same.
_FIXED = {
    "bytea_output": "hex",
    "client_encoding": "utf-?8|unicode|sql_ascii",
    "datestyle": "iso.*",
    "intervalstyle": "postgres",
    "standard_conforming_strings": "on|true",
    **dict.fromkeys(("role", "session_authorization"), "none"),
    **dict.fromkeys(("transaction_isolation", "default_transaction_isolation"), ".*"),
    **dict.fromkeys(("transaction_read_only", "default_transaction_read_only"), ".*"),
    **dict.fromkeys(("integer_datetimes", "is_superuser", "server_encoding"), ""),
    **dict.fromkeys(("server_version", "server_version_num"), ""),
}
_SECONDS = {"": 0.001, "ms": 0.001, "s": 1, "min": 60, "h": 3600, "d": 86_400}
_DURATION = re.compile(rf"(\d{{1,12}}(?:\.\d+)?) *({'|'.join(_SECONDS)})")


def _zone_named(written: str) -> str:
    """A number counts hours east, and `GMT+5` or `+05:00` hours west, as in PostgreSQL."""
    name = written.strip('"').lower()
    if re.fullmatch(r"(etc/)?(utc|gmt)|z|(utc|gmt)?[+-]?0+(:00)?", name):
        return "UTC"
    if found := re.fullmatch(r"(utc|gmt)?([+-]?\d\d?)(:00)?", name):
        name = f"etc/gmt{int(found[2]) * (1 if found[1] or found[3] else -1):+}"
    if name not in _zones():
        raise Refusal("22023", f"There is no time zone {written}. Give a name such as 'Europe/Oslo'.")
    return _zones()[name]


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for (name,) in parser_rows("SELECT name FROM pg_timezone_names()")}


class Variables:
    def __init__(self, options: Mapping[str, str], database: str, id: int) -> None:
        user = options["user"]
        self.values = {name.lower(): value for name, value in _DEFAULTS.items()}
        self.values |= {"session_authorization": user, "role": "none"}
        given = {**options, **dict(re.findall(r"(?:-c *|--)([\w.]+)=(\S+)", options.get("options", "")))}
        self._first = dict(self.values)
        for name, value in given.items():
            with suppress(Refusal):  # drivers send settings unasked, and then read ours
                self.set(name, value) if self.has(name) else None
        self._first = dict(self.values)
        self.facts = {
            "version": text(
                f"PostgreSQL {self.get('server_version')} (Reservoir {version('reservoir-platform')})"
            ),
            "pg_backend_pid": str(id),
            "current_schema": text(SCHEMA),
            "current_schemas": f"(ARRAY['pg_catalog', {text(SCHEMA)}])",
            "pg_is_in_recovery": "false",
            **dict.fromkeys(("current_user", "session_user", "current_role"), text(user)),
            **dict.fromkeys(("current_database", "current_catalog"), text(database)),
        }

    @property
    def timeout(self) -> float:
        """In seconds, or 0 for none."""
        found = _DURATION.fullmatch(self.values["statement_timeout"])
        assert found
        return float(found[1]) * _SECONDS[found[2]]

    @property
    def zone(self) -> str:
        return self.values["timezone"]

    def reported(self) -> dict[str, str]:
        return {name: self.get(name) for name in _REPORTED}

    def has(self, name: str) -> bool:
        return name.lower() in self.values

    def get(self, name: str) -> str:
        if not self.has(name):
            raise Refusal("42704", f"There is no setting named {name}. `SHOW ALL` lists them.")
        return self.values[name.lower()]

    def set(self, name: str, value: str | None) -> None:
        """None brings back the value that the connection began with."""
        name = name.lower()
        if value is None:
            self.values[name] = self._first.get(name, "") if self.has(name) else self.get(name)
        elif name == "timezone":
            self.values[name] = self._first[name] if value.lower() == "local" else _zone_named(value)
        elif name in _FIXED:
            if not re.fullmatch(_FIXED[name], value, re.IGNORECASE):
                raise Refusal("0A000", f"On this port {name} is always {self.get(name)}, not {value}.")
        elif name == "statement_timeout" and not _DURATION.fullmatch(value):
            raise Refusal(
                "22023", f"statement_timeout cannot be {value}. Give milliseconds, or a time such as '5s'."
            )
        elif len(name + value) > LONGEST_VALUE or (len(self.values) >= MOST_VARIABLES and not self.has(name)):
            raise Refusal(
                "54000", f"A connection keeps {MOST_VARIABLES} settings of {LONGEST_VALUE} characters each."
            )
        else:
            self.values[name] = value

    def reset(self) -> None:
        self.values = dict(self._first)
