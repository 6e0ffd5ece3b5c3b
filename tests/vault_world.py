"""Random events for a vault, and a check of its views against plain Python."""

import json
from collections import Counter

import pyarrow as pa

from reservoir.access.principal import OWNER
from reservoir.query.sql import text
from reservoir.upkeep.compaction import compact_tables
from reservoir_datavault.hashes import hash_key
from reservoir_datavault.vault import Only, open_vault
from vault_oracle import expected
from vaults import day, load_rows

NAMES = ["ann", "ANN ", "Ann", "bo", "b|o", "", None]
CRM = pa.schema(
    {"name": pa.string(), "alias": pa.string(), "tier": pa.int64(), "at": pa.timestamp("us", "UTC")}
)
FIELDS = ("id", "customer", "phone", "state")


def milliseconds(number):
    return int(day(number).timestamp() * 1000)


class World:
    def __init__(self, feed, chance, change_capture):
        self.feed, self.project, self.chance, self.change_capture = feed, feed.project, chance, change_capture
        self.sent = []
        self.produce(1, {"id": 1, "customer": "ann", "phone": "x", "state": "new"}, 0)
        self.load()

    def send(self):
        """Few keys, times and values, so that events are often late, tied and repeated."""
        pick = self.chance.choice
        for _ in range(self.chance.randint(2, 12)):
            key = pick([1, 2, 3, 4])
            row = {
                "id": pick([key] * 6 + [1, None]),
                "customer": pick(NAMES),
                "phone": pick(["x", "y", None]),
            }
            event = (key, pick([{**row, "state": pick(["new", "New", None])}] * 4 + [None]), pick(range(6)))
            if self.change_capture and self.chance.random() < 0.04:
                event = (None, None, event[2])
            self.produce(*pick([event, event, event, pick(self.sent)]))

    def produce(self, key, row, time):
        self.sent.append((key, row, time))
        value, stamp = (
            row and {**row, "at": milliseconds(time)},
            milliseconds(self.chance.randrange(6) if row else time),
        )
        if self.change_capture:
            op = "u" if row else "d" if key else "t"
            value = {"op": op, "after": row, "before": None, "source": {"ts_ms": milliseconds(time)}}
        for payload in [value, *[None] * (self.change_capture and not row and bool(key))]:
            partition = self.chance.randrange(2)
            self.feed.send(
                payload and json.dumps(payload).encode(),
                key=key and str(key),
                timestamp=stamp,
                partition=partition,
            )

    def load(self, **more):
        pick = self.chance.choice
        rows = [
            {"name": pick(NAMES), "alias": pick(NAMES), "tier": pick([1, 2]), "at": day(pick(range(4)))}
            for _ in range(4)
        ]
        load_rows(self.project, "crm", rows, "crm", CRM, on_change=more.get("on_change", "append"))

    def upset(self):
        match self.chance.choice(["replace", "recreate", "compact"]):
            case "replace":
                self.load(on_change="replace")
            case "recreate":
                self.feed.persist()
                self.feed.recreate(partitions=2)
            case "compact":
                compact_tables(self.project, None, 0)

    def expected(self):
        orders = [self.flat(row) for row in self.feed.rows() if not (self.change_capture and row["_deleted"])]
        crm = self.project.sql("SELECT *, 'crm' AS table, false AS gone FROM crm").to_pylist()
        return expected(orders, crm)

    def flat(self, row):
        fields, time = (row["after"], row["source"]["ts_ms"]) if self.change_capture else (row, row["at"])
        gone = row["_deleted"] or fields is None
        at = day((time - milliseconds(0)) // 86_400_000) if time else row["_timestamp"]
        return {
            **row,
            **{name: (fields or {}).get(name) for name in FIELDS},
            "at": at,
            "gone": gone,
            "table": self.feed.table,
        }


def rows_of(vault, sql):
    found = vault.database.sql(sql).to_arrow_table().to_pylist()
    return Counter(tuple(row.values()) for row in found if row.get("record_source") != "ghost")


def check(world, use_stored):
    wanted = world.expected()
    with open_vault(world.project, OWNER, use_stored=use_stored) as vault:
        for view, rows in wanted.items():
            assert rows_of(vault, vault.select(view)) == Counter(rows), view
        key = hash_key([world.chance.choice([1, 2])])
        for view, column in [("sat_details", 0), ("sat_phones", 0), ("sat_owner", 7), ("link_sale", 1)]:
            found = rows_of(vault, vault.rows(vault.model.entities[view], Only("order_hk", text(key))))
            assert found == Counter(row for row in wanted[view] if row[column] == key), view
        return {view for view, entity in vault.model.entities.items() if vault.standing(entity)}
