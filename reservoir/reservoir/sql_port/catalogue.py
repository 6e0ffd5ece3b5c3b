"""PostgreSQL's catalogue, holding only what one principal may read. Each relation is a SELECT of constants."""

import json
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any

from reservoir.access.principal import OWNER, Principal
from reservoir.access.rights import rights_of
from reservoir.project import Project
from reservoir.query.sql import listed, name, text
from reservoir.sql_port.types import TYPES, Sent, sent_as
from reservoir.sql_port.variables import SCHEMA, Variables

SYSTEM_OID, PUBLIC_OID, OWNER_OID, CLASS_OID = 11, 2200, 10, 1259
Row = dict[str, Any]

# Each column is `name`, `name:type` or `name:type=value`. The value is for the rows that give none.
_COLUMNS = {
    "pg_namespace": "oid:oid nspname nspowner:oid=10 nspacl:text[]",
    "pg_class": "oid:oid relname relnamespace:oid=2200 relkind reltype:oid=0 reloftype:oid=0 relowner:oid=10 "
    "relam:oid=0 relfilenode:oid=0 reltablespace:oid=0 relpages:int=0 reltuples:real=-1 reltoastrelid:oid=0 "
    "relhasindex:bool=f relisshared:bool=f relpersistence:text=p relchecks:int2=0 relhasrules:bool=f "
    "relhastriggers:bool=f relhassubclass:bool=f relrowsecurity:bool=f relforcerowsecurity:bool=f "
    "relispopulated:bool=t relreplident:text=d relispartition:bool=f relacl:text[] reloptions:text[] relpartbound",
    "pg_attribute": "attrelid:oid attname atttypid:oid attlen:int2 attnum:int2 atttypmod:int attndims:int "
    "attstattarget:int=-1 attstorage:text=p attcompression:text= attnotnull:bool=f atthasdef:bool=f "
    "attidentity:text= attgenerated:text= attisdropped:bool=f attislocal:bool=t attinhcount:int=0 "
    "attcollation:oid=0 attacl:text[] attoptions:text[] attfdwoptions:text[]",
    "pg_type": "oid:oid typname typnamespace:oid=11 typowner:oid=10 typlen:int2=-1 typbyval:bool=f typtype:text=b "
    "typcategory:text=A typisdefined:bool=t typdelim:text=, typrelid:oid=0 typelem:oid=0 typarray:oid=0 typinput "
    "typreceive:oid=1 typnotnull:bool=f typbasetype:oid=0 typtypmod:int=-1 typndims:int=0 typcollation:oid=0 "
    "typdefault typdefaultbin typacl:text[]",
    "pg_database": "oid:oid=1 datname datdba:oid=10 encoding:int=6 datcollate:text=C datctype:text=C "
    "datistemplate:bool=f datallowconn:bool=t datconnlimit:int=-1 datlastsysoid:oid=0 "
    "dattablespace:oid=0 datacl:text[]",
    "pg_roles": "oid:oid rolname rolsuper:bool=f rolinherit:bool=t rolcreaterole:bool=f rolcreatedb:bool=f "
    "rolcanlogin:bool=t rolreplication:bool=f rolbypassrls:bool=f rolconnlimit:int=-1 rolvaliduntil:timestamptz",
    "pg_user": "usesysid:oid usename usecreatedb:bool=f usesuper:bool=f",
    "pg_description": "objoid:oid classoid:oid=1259 objsubid:int=0 description",
    "pg_proc": "oid:oid proname pronamespace:oid=11 proowner:oid=10 prokind:text=f prorettype:oid=0 "
    "proretset:bool=f prolang:oid=0",
    "pg_settings": "name setting",
    "pg_tables": "schemaname:text=public tablename tableowner:text=owner tablespace hasindexes:bool=f",
    "pg_views": "schemaname:text=public viewname viewowner:text=owner definition",
    "information_schema.schemata": "catalog_name schema_name schema_owner:text=owner",
    "information_schema.tables": "table_catalog table_schema:text=public table_name table_type "
    "is_insertable_into:text=NO",
    "information_schema.views": "table_catalog table_schema:text=public table_name view_definition",
    "information_schema.columns": "table_catalog table_schema:text=public table_name column_name "
    "ordinal_position:int column_default is_nullable:text=YES data_type character_maximum_length:int "
    "character_octet_length:int numeric_precision:int numeric_precision_radix:int numeric_scale:int "
    "datetime_precision:int collation_name domain_name udt_catalog udt_schema:text=pg_catalog udt_name "
    "is_identity:text=NO identity_generation is_generated:text=NEVER generation_expression is_updatable:text=NO",
    "information_schema.character_sets": "character_set_name:text=UTF8",
}
# These have no rows. Their columns are those that clients name without saying of which relation.
EMPTY = {
    "pg_attrdef": "adrelid adnum adbin",
    "pg_constraint": "conrelid conname contype conkey",
    "pg_enum": "enumtypid enumlabel enumsortorder",
    "pg_range": "rngtypid rngsubtype rngmultitypid",
    **dict.fromkeys(
        (
            *(
                "pg_am",
                "pg_auth_members",
                "pg_cast",
                "pg_collation",
                "pg_depend",
                "pg_event_trigger",
                "pg_extension",
            ),
            *(
                "pg_foreign_server",
                "pg_foreign_table",
                "pg_index",
                "pg_indexes",
                "pg_inherits",
                "pg_language",
            ),
            *("pg_matviews", "pg_opclass", "pg_partitioned_table", "pg_policy", "pg_publication"),
            *("pg_publication_rel", "pg_rewrite", "pg_sequence", "pg_sequences", "pg_shdescription"),
            *("pg_stat_user_tables", "pg_statistic_ext", "pg_stats", "pg_tablespace", "pg_trigger"),
            *(f"information_schema.{each}" for each in ("key_column_usage", "table_constraints", "routines")),
            *(
                f"information_schema.{each}"
                for each in ("referential_constraints", "constraint_column_usage")
            ),
            "pg_get_keywords",
        ),
        "oid",
    ),
}
RELATIONS = {*_COLUMNS, *EMPTY}
_BITS = {"int2": 16, "int4": 32, "int8": 64, "float4": 24, "float8": 53}


class Catalogue:
    """For one query. `ask` runs SQL as the principal, and so under their grants and limits."""

    def __init__(
        self,
        project: Project,
        principal: Principal,
        database: str,
        variables: Variables,
        ask: Callable[[str], list[Row]],
    ) -> None:
        self._project, self._principal, self._database = project, principal, database
        self._variables, self._ask = variables, ask

    def select(self, relation: str) -> str:
        rows = getattr(self, f"_{relation.rpartition('.')[2]}")()
        return _constants(_COLUMNS[relation].split(), list(rows))

    @cached_property
    def _kinds(self) -> dict[str, str]:
        """`r` for each table and `v` for each view."""
        rights = rights_of(self._project, self._principal)
        with closing(rights.resources.relations.database):
            kinds = {each: "v" if rights.resources.is_view(each) else "r" for each in rights.names()}
        if "v" not in kinds.values():
            return kinds
        readable = {row["table_name"] for row in self._described}  # a view may need a column that they lack
        return {each: kind for each, kind in kinds.items() if kind == "r" or each in readable}

    @cached_property
    def _described(self) -> list[Row]:
        return self._ask(
            "SELECT table_name, column_name, ordinal_position, data_type FROM information_schema.columns"
        )

    @cached_property
    def _oids(self) -> dict[str, int]:
        """They follow from the names, so they stay the same from one query to the next."""
        taken: dict[int, str] = {}
        for table in self._kinds:
            oid = 2**14 + zlib.crc32(table.encode()) // 4
            while oid in taken:
                oid += 1
            taken[oid] = table
        return {table: oid for oid, table in taken.items()}

    @cached_property
    def _fields(self) -> list[tuple[str, str, int, Sent]]:
        return [
            (row["table_name"], row["column_name"], row["ordinal_position"], sent_as(row["data_type"]))
            for row in self._described
            if row["table_name"] in self._kinds
        ]

    def _named(self, kind: str) -> list[str]:
        return [table for table, own in self._kinds.items() if own == kind]

    def _pg_namespace(self) -> Iterable[Row]:
        return [{"oid": SYSTEM_OID, "nspname": "pg_catalog"}, {"oid": PUBLIC_OID, "nspname": SCHEMA}]

    def _pg_class(self) -> Iterable[Row]:
        return (
            {"oid": self._oids[table], "relname": table, "relkind": kind}
            for table, kind in self._kinds.items()
        )

    def _pg_attribute(self) -> Iterable[Row]:
        for table, column, number, sent in self._fields:
            place = {"attrelid": self._oids[table], "attname": column, "attnum": number}
            yield place | {
                "atttypid": sent.oid,
                "attlen": sent.size,
                "atttypmod": sent.modifier,
                "attndims": +sent.is_array,
            }

    def _pg_type(self) -> Iterable[Row]:
        for kind in TYPES.values():
            plain = {
                "oid": kind.oid,
                "typname": kind.name,
                "typinput": f"{kind.name}in",
                "typarray": kind.array_oid,
            }
            yield plain | {"typlen": kind.size, "typcategory": kind.category}
            yield {
                "oid": kind.array_oid,
                "typname": f"_{kind.name}",
                "typinput": "array_in",
                "typreceive": 2,
                "typelem": kind.oid,
            }

    def _pg_proc(self) -> Iterable[Row]:
        """Some drivers tell an array by the function that receives it."""
        return [{"oid": 1, "proname": "recv"}, {"oid": 2, "proname": "array_recv"}]

    def _pg_database(self) -> Iterable[Row]:
        return [{"datname": self._database}]

    def _pg_roles(self) -> Iterable[Row]:
        oids = {self._principal.name: OWNER_OID + 1, OWNER.name: OWNER_OID}
        return ({"oid": oid, "rolname": user} for user, oid in oids.items())

    def _pg_user(self) -> Iterable[Row]:
        return ({"usesysid": role["oid"], "usename": role["rolname"]} for role in self._pg_roles())

    def _pg_description(self) -> Iterable[Row]:
        for table, settings in self._project.settings.tables.items():
            if settings.description and table in self._oids:
                yield {"objoid": self._oids[table], "description": settings.description}

    def _pg_settings(self) -> Iterable[Row]:
        return ({"name": key, "setting": value} for key, value in self._variables.values.items())

    def _pg_tables(self) -> Iterable[Row]:
        return ({"tablename": table} for table in self._named("r"))

    def _pg_views(self) -> Iterable[Row]:
        return ({"viewname": view} for view in self._named("v"))

    def _schemata(self) -> Iterable[Row]:
        return (
            {"catalog_name": self._database, "schema_name": row["nspname"]} for row in self._pg_namespace()
        )

    def _tables(self) -> Iterable[Row]:
        for table, kind in self._kinds.items():
            title = "VIEW" if kind == "v" else "BASE TABLE"
            yield {"table_catalog": self._database, "table_name": table, "table_type": title}

    def _views(self) -> Iterable[Row]:
        return ({"table_catalog": self._database, "table_name": view} for view in self._named("v"))

    def _columns(self) -> Iterable[Row]:
        for table, column, number, sent in self._fields:
            kind = f"{'_' * sent.is_array}{sent.kind.name}"
            digits = None if sent.is_array else sent.digits
            precision, scale = digits or (_BITS.get(kind), 0 if kind in ("int2", "int4", "int8") else None)
            yield {
                "table_catalog": self._database,
                "table_name": table,
                "column_name": column,
                "ordinal_position": number,
                "data_type": "ARRAY" if sent.is_array else sent.kind.title,
                "numeric_precision": precision,
                "numeric_precision_radix": precision and (10 if digits else 2),
                "numeric_scale": scale,
                "datetime_precision": 6 if kind.startswith(("time", "interval")) else None,
                "udt_catalog": self._database,
                "udt_name": kind,
            }

    def _character_sets(self) -> Iterable[Row]:
        return [{}]


def _constants(columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> str:
    """The rows travel as one string of JSON, which is far quicker to parse than VALUES."""
    given = dict.fromkeys([*(key for row in rows for key in row), "nothing"], "VARCHAR")
    values = []
    for column in columns:
        declared, has_default, default = column.partition("=")
        label, _, kind = declared.partition(":")
        sources = [f"r.{name(label)}"] * (label in given) + [text(default) if has_default else "NULL"]
        values.append(f"CAST(coalesce({listed(sources)}) AS {kind or 'text'}) AS {name(label)}")
    parsed = f"from_json({text(json.dumps(rows))}, {text(json.dumps([given]))})"
    return f"SELECT {listed(values)} FROM (SELECT unnest({parsed}) AS r)"
