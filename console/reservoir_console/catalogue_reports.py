"""How tables, profiles and people are worded in the terminal."""

import math
from datetime import datetime

from reservoir_console.output import print_grid, printable
from reservoir_console.table_reports import print_headline, print_lineage, print_section, shown_time
from reservoir_imp.catalogue.departments import Department
from reservoir_imp.catalogue.documents import Document
from reservoir_imp.catalogue.model import ColumnProfile, Profile, SchemaVersion, Value
from reservoir_imp.catalogue.people import KnowledgeOwner, PersonPage, Subject
from reservoir_imp.catalogue.tables import TablePage

_BARS = " ▁▂▃▄▅▆▇█"
_VERSIONS, _WIDEST, _TOP = 10, 24, 3


def print_table_page(page: TablePage) -> None:
    print_headline(
        {
            page.kind.capitalize(): page.name,
            "Description": " ".join(page.description.split()),
            "Writer": page.writer,
            "Updated": shown_time(page.updated),
            "Rows": None if page.rows is None else f"{page.rows:,}",
            "Granted by": ", ".join(page.owners),
        }
    )
    fields = [
        (field.name, _cut(field.type, 60), field.description) for field in (*page.columns, *page.nested)
    ]
    width = 3 if any(description for _, _, description in fields) else 2
    print()
    print_grid(["column", "type", "description"][:width], [field[:width] for field in fields])
    if page.profile:
        print()
        print_profile(page.profile)
    print_section("Schema history", [_version(version) for version in page.history[-_VERSIONS:]])
    print_section("Schemas in the registry", [_version(version) for version in page.registry[-_VERSIONS:]])
    print_lineage("Comes from", page.upstream)
    print_lineage("Goes to", page.downstream)
    print_section("Knowledge owners", [line for owner in page.knowledge_owners[:5] for line in _owner(owner)])
    print_section("Departments", [_counted(each) for each in page.departments])
    print_section(f"Documents ({page.document_count:,})", [_document(each) for each in page.documents])


def print_person_page(page: PersonPage) -> None:
    print_headline({"Person": page.name, "E-mail": ", ".join(page.emails)})
    print_section("Departments", [_counted(each) for each in page.departments])
    print_section("Tables", [_counted(each) for each in page.tables])
    print_section("Topics", [_counted(each) for each in page.topics])
    print_section(f"Documents ({page.document_count:,})", [_document(each) for each in page.documents])


def print_profile(profile: Profile) -> None:
    """Two lines a column: its counts and top values, then the picture of its spread."""
    at = "" if profile.version is None else f" at version {profile.version}"
    stale = f". The table has changed since: run `reservoir table profile {profile.table}`" * profile.stale
    print(f"Profile of {printable(profile.table)}{at}: {profile.rows:,} rows{stale}.")
    width = min(max((len(column.name) for column in profile.columns), default=0), 32)
    for column in profile.columns:
        first, *others = map(printable, _column(column))
        print(
            f"\n{printable(column.name):<{width}}  {first}",
            *(f"{'':<{width}}  {line}" for line in others),
            sep="\n",
        )


def _column(column: ColumnProfile) -> list[str]:
    total, about = column.count + column.nulls, "" if column.exact else "about "
    facts = [
        _cut(column.type, 40),
        f"{column.nulls:,} null ({_share(column.nulls, total)})" if column.nulls else "no nulls",
    ]
    facts += [f"{about}{column.distinct:,} distinct"] if column.distinct else []
    facts += [f"{column.not_finite:,} not finite"] if column.not_finite else []
    lines = [", ".join(facts)]
    if bins := column.histogram:
        most = max(each.count for each in bins)
        bars = "".join(_BARS[math.ceil(8 * each.count / most)] for each in bins)
        span = f"{_value(bins[0].low)} to {_value(bins[-1].high)}, median {_value(column.quantiles['50%'])}"
        lines.append(f"{bars:<20}  {'length ' * (column.measure == 'length')}{span}")
    if top := [each for each in column.top[:_TOP] if each.count > 1]:
        lines.append(
            "top: " + ", ".join(f"{_value(each.value)} ({_share(each.count, total)})" for each in top)
        )
    return lines


def _share(part: int, total: int) -> str:
    """Neither a few nor nearly all are rounded to none or all."""
    return "100%" if part == total else "<0.1%" if part * 1000 < total else f"{min(part / total, 0.999):.1%}"


def _value(value: Value) -> str:
    if isinstance(value, str):
        return _cut(value, _WIDEST) or '""'
    return f"{value:.10g}" if isinstance(value, float) else str(value).lower()


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def _version(version: SchemaVersion) -> str:
    when = f"schema {version.schema_id}" if version.schema_id is not None else _day(version.at)
    return f"version {version.version}, {when}: {'; '.join(version.changes) or 'the same fields'}"


def _owner(owner: KnowledgeOwner) -> list[str]:
    contact = f" <{owner.emails[0]}>" if owner.emails else ""
    return [_counted(owner, contact), *(f"  {_document(each)}" for each in owner.evidence)]


def _counted(each: Department | Subject | KnowledgeOwner, more: str = "") -> str:
    latest = f", the latest of {_day(each.latest)}" if each.latest else ""
    return f"{each.name}{more}: {each.documents:,} document(s){latest}"


def _document(document: Document) -> str:
    return f"{document.title} ({_day(document.date)}, {document.id})"


def _day(time: datetime | None) -> str:
    return time.date().isoformat() if time else "undated"
