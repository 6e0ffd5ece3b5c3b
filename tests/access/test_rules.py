"""Random grants and queries agree with a plain model of the rules."""

import random
from collections import Counter
from datetime import UTC, date, datetime, timedelta

import duckdb
import pyarrow as pa
import pytest

from granting import User
from reservoir.access.grants import Terms, grant, revoke
from reservoir.access.principal import OWNER
from reservoir.access.rights import rights_of
from reservoir.errors import Forbidden
from reservoir.query.engine import run_query
from vaults import day, load_rows

COLUMNS = ("n", "x", "word", "born", "seen")
FILTERS = {
    None: lambda row: True,
    "n % 2 = 0": lambda row: row["n"] is not None and row["n"] % 2 == 0,
    "word <> 'b'": lambda row: row["word"] not in (None, "b"),
    "x > 0.5 or n is null": lambda row: (row["x"] or 0) > 0.5 or row["n"] is None,
    "seen >= '2024-02-01'": lambda row: row["seen"] is not None and row["seen"] >= day(31),
}
CONDITIONS = [
    *(
        "n = 3",
        "n in (1, 4, 7)",
        "n between 2 and 6",
        "n is null",
        "n < 2 or n > 7",
        "x >= 0.25",
        "x < 'nan'::double",
    ),
    *("word = '***'", "word > 'a'", "word in ('o''x', 'b')", "word collate nocase = 'A'", "word like 'o%'"),
    *("born < '1970-01-03'", "born < 'infinity'", "seen >= '2024-02-10'", "seen = '2024-01-01'", "true"),
]
QUERIES = [
    "from t",
    "select {c} from t",
    "select count(*) from t",
    "select {c} from t where {a}",
    "from t where {a} and {b}",
    "select {c}, count(*) from t where {a} group by 1",
    "select {c} from t where {a} union all select {c} from t where {b}",
    "select count(*), min(one.{c}) from (from t where {a}) one join (from t where {b}) two using ({d})",
    "select {c} from t where {d} in (select {d} from t where {a})",
    "select {c} from t order by {c} limit 3",
    "with t as (from t where {a}) select max({c}) from t",
]


def random_rows(chance):
    def maybe(value):
        return None if chance.random() < 0.15 else value

    return [
        {
            "n": maybe(chance.randrange(10)),
            "x": maybe(chance.randrange(5) / 4),
            "word": maybe(chance.choice(["a", "b", "o'x"])),
            "born": maybe(date(1969, 12, 29) + timedelta(chance.randrange(9))),
            "seen": maybe(day(chance.randrange(0, 90, 10))),
        }
        for _ in range(60)
    ]


def random_terms(chance):
    columns = tuple(chance.sample(COLUMNS, chance.randint(2, 5)))
    masks = tuple(column for column in columns if chance.random() < 0.2)
    until = datetime.now(UTC) + timedelta(days=chance.choice([-1, 1, 1, 1]))
    return Terms(columns, chance.choice(list(FILTERS)), masks, until)


def modelled(rows, held):
    """A value shows if one grant gives both its row and its column."""

    def value(column, row, admitting):
        giving = [terms for terms in admitting if column in terms.columns]
        if any(column not in terms.masks for terms in giving):
            return row[column]
        return "***" if giving and column == "word" else None

    columns = [column for column in COLUMNS if any(column in terms.columns for terms in held)]
    admitted = [(row, [terms for terms in held if FILTERS[terms.where](row)]) for row in rows]
    schema = pa.schema(pa.Table.from_pylist(rows).schema.field(column) for column in columns)
    shown = [{column: value(column, row, by) for column in columns} for row, by in admitted if by]
    return pa.Table.from_pylist(shown, schema)


def counted(table):
    return table.column_names, Counter(tuple(row.values()) for row in table.to_pylist())


@pytest.mark.parametrize("seed", [1, 2])
def test_any_grants_give_what_the_model_gives(offline_project, seed):
    print(f"seed {seed}")
    chance, project = random.Random(seed), offline_project
    load_rows(project, "t", rows := random_rows(chance), event_time="seen")
    alice, granted = User(project, groups=["team"]), {}
    User(project, "bob")
    for _ in range(14):
        grantee = chance.choice(["alice", "team", "everyone", "bob"])
        if chance.random() < 0.15:
            revoke(project, OWNER, grantee)
            granted.pop(grantee, None)
        else:
            granted[grantee] = grant(project, OWNER, grantee, "t", random_terms(chance)).terms
        held = [terms for name, terms in granted.items() if name != "bob" and terms.until > datetime.now(UTC)]
        plain = [c for c in COLUMNS if any(c in t.columns and c not in t.masks and not t.where for t in held)]
        assert rights_of(project, alice.principal).plain_columns("t", COLUMNS) == plain
        if not held:
            with pytest.raises(Forbidden):
                alice.rows("select count(*) from t")
            continue
        with duckdb.connect() as model:
            model.execute("set TimeZone = 'UTC'")
            model.register("shown", shown := modelled(rows, held))
            model.execute("create table t as from shown")
            usable = [one for one in CONDITIONS if one.split()[0] in (*shown.column_names, "true")]
            for query in chance.sample(QUERIES, 4):
                (a, b), (c, d) = chance.choices(usable, k=2), chance.choices(shown.column_names, k=2)
                sql = query.format(a=f"({a})", b=f"({b})", c=c, d=d)
                with run_query(project, sql, alice.principal) as result:
                    assert counted(result.arrow()) == counted(model.sql(sql).to_arrow_table()), (sql, held)
