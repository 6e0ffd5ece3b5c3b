"""AutomateDV's own scenarios, under its profile. Each is checked as a view and as a table, after every batch."""

import hashlib
import json
import string
from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
import yaml

from reservoir.access.principal import OWNER
from reservoir_datavault.vault import open_vault
from vaults import actions, load_rows, write_model

SCENARIOS = {
    "hub": ["HUB-02", "HUB-04", "HUB-09", "HUB-11", "HUB-14"],
    "link": ["LNK-02", "LNK-03", "LNK-07", "LNK-10"],
    "sat": ["SAT-05", "SAT-11", "SAT-22", "SAT-CYC-05", "SAT-ID-IM-02", "SAT-LL-ID-03", "SAT-LL-ID-04"],
    "ma_sat": ["MAS-1CD-D-01", "MAS-1CD-I-02", "MAS-1CD-I-03", "MAS-1CD-I-07", "MAS-2CD-I-05"],
    "eff_sat": ["EFF-09", "EFF-AUI-03", "EFF-AUI-09", "EFF-CLD-04"],
}
# Rows that are in the target already hold hashes, so their keys are found again among these.
KEYS = [
    *map(str, range(1000, 5001)),
    *(letter * 3 for letter in string.ascii_uppercase),
    "GBR",
    "POL",
    "DEU",
    "ITA",
]
UNHASHED = {hashlib.md5(key.encode()).hexdigest(): key for key in KEYS}
TYPES = {
    "DATE": (pa.date32(), date.fromisoformat),
    "DATETIME": (pa.timestamp("us"), datetime.fromisoformat),
    "TIMESTAMP_TZ": (pa.timestamp("us", "UTC"), datetime.fromisoformat),
    "NUMBER(38, 0)": (pa.decimal128(38, 0), Decimal),
}


def listed(value):
    return value if isinstance(value, list) else [value]


def plain(value):
    """Times, numbers and text, from either side, as comparable text."""
    if isinstance(value, date) or (isinstance(value, str) and value[4:5] == value[7:8] == "-"):
        moment = datetime.fromisoformat(str(value)).replace(tzinfo=UTC)
        return "open" if moment.year == 9999 else moment.isoformat()
    return value and str(value)


class Scenario:
    def __init__(self, project, given):
        self.project, self.given, self.roles = project, given, given["entity"]
        self.stage = next(iter(given["stages"].values()))
        self.hashed = self.stage["hashed_columns"]
        self.key = listed(self.hashed[self.roles["src_pk"]])
        self.ends = {name: key for name, key in self.hashed.items() if key in self.key}  # by hash column
        self.view = {"hub": "hub_it", "link": "link_it"}.get(given["kind"], "sat_it")
        self.intervals = given["options"]["auto_end_dating"]
        write_model(project, yaml.safe_dump(self.model(), sort_keys=False))

    def model(self):
        tables, roles = [table.lower() for table in self.given["stages"]], self.roles
        options = {"load_date": roles["src_ldts"], "record_source": roles["src_source"]}
        model = {"profile": "automatedv", "upper_case": self.given["options"]["upper_case"]}
        model["sources"] = {table: dict(options) for table in tables}
        if len(self.key) == 1:
            model["hubs"] = {"it": (entity := {"key": self.key, "from": tables})}
        else:
            model["hubs"] = {key.lower(): {"key": key, "from": tables} for key in self.key}
            model["links"] = {
                "it": (entity := {"from": tables, "hubs": {key.lower(): key for key in self.key}})
            }
        if self.view == "sat_it":
            effective = self.stage["derived_columns"].get(roles["src_eff"], roles["src_eff"])
            model["satellites"] = {"it": (entity := {"of": "it", "from": tables[0], "effective": effective})}
            entity |= self.satellite()
        entity["materialize"] = True
        return model

    def satellite(self):
        roles = self.roles
        if self.intervals:
            return {"driving_key": [self.ends[name].lower() for name in roles["src_dfk"]]}
        if "src_dfk" in roles:  # the source ends each relationship itself, so its dates are a plain payload
            return {"columns": [roles["src_start_date"], roles["src_end_date"]]}
        members = {"multi_active": roles["src_cdk"]} if "src_cdk" in roles else {}
        return {"columns": roles["src_payload"], "hashdiff": self.hashed["HASHDIFF"]["columns"], **members}

    def load(self, table, rows):
        types = self.given["stages"][table]["column_types"]
        columns = {}
        for column in [*types, *(column for column in rows[0] if column not in types)]:
            kind, parse = TYPES.get(types.get(column), (pa.string(), str))
            columns[column] = pa.array([row.get(column) and parse(row[column]) for row in rows], kind)
        load_rows(self.project, table.lower(), pa.table(columns))

    def load_initial_rows(self):
        rows = self.given.get("initial_rows") or []
        events = [
            row | {key: UNHASHED[row[name]] for name, key in self.ends.items() if name in row} for row in rows
        ]
        if events:
            self.load(next(iter(self.given["stages"])), events)

    def rows(self, columns, use_stored):
        """Ours, in the columns of AutomateDV's target."""
        sql = f"FROM {self.view} WHERE record_source <> 'ghost'"
        if self.view == "sat_it" and len(self.key) > 1 and not self.intervals:
            hashes = ", ".join(f"{key.lower()}_hk" for key in self.key)
            sql = f"FROM ({sql}) JOIN (SELECT it_hk, {hashes} FROM link_it) USING (it_hk)"
        with open_vault(self.project, OWNER, committed=True, use_stored=use_stored) as vault:
            for view in self.view, *["link_it"] * ("link_it" in sql and self.view != "link_it"):
                vault.database.execute(f"CREATE VIEW {view} AS {vault.select(view)}")
            found = vault.database.sql(sql).to_arrow_table().to_pylist()
        names = {name: f"{key.lower()}_hk" for name, key in self.ends.items()} | {
            self.roles["src_pk"]: "it_hk"
        }
        names |= {self.roles["src_ldts"]: "load_date", self.roles["src_source"]: "record_source"}
        names |= {"HASHDIFF": "hashdiff", "EFFECTIVE_FROM": "effective_from"}
        rows = list(self.inserted(found)) if self.intervals else found
        return Counter(tuple(plain(row[names.get(column, column)]) for column in columns) for row in rows)

    def inserted(self, intervals):
        """AutomateDV writes one row as a relationship begins, and another as it ends."""
        for row in intervals:
            yield (opened := row | {"START_DATE": row["effective_from"], "END_DATE": date.max})
            if end := row["effective_to"]:
                successor = next(other for other in intervals if other["effective_from"] == end)
                yield opened | {"END_DATE": end, "effective_from": end, "load_date": successor["load_date"]}


@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind in SCENARIOS for name in SCENARIOS[kind]])
def test_a_scenario_gives_the_rows_that_automatedv_expects(offline_project, test_data, kind, name):
    given = json.loads((test_data / "vault-scenarios" / f"{kind}__{name}.json").read_text())
    scenario = Scenario(offline_project, given)
    scenario.load_initial_rows()
    assert given["batches"][-1]["expected_rows"]

    for batch in given["batches"]:
        for table, rows in batch["input"].items():
            scenario.load(table, rows)
        assert actions(offline_project)[scenario.view] in ("built", "updated")
        if expected := batch.get("expected_rows"):
            wanted = Counter(tuple(plain(row[column]) for column in expected[0]) for row in expected)
            assert scenario.rows(expected[0], use_stored=False) == wanted
            assert scenario.rows(expected[0], use_stored=True) == wanted
