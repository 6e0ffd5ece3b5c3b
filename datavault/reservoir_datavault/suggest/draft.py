"""Turns a survey into hubs, links and satellites."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, count

from reservoir.access.principal import Principal
from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir.query.engine import connect
from reservoir_datavault.names import RESERVED
from reservoir_datavault.suggest import wording
from reservoir_datavault.suggest.grain import DraftHub, End, grain_of
from reservoir_datavault.suggest.keys import Key
from reservoir_datavault.suggest.profiles import Column, Profile
from reservoir_datavault.suggest.survey import Survey, survey
from reservoir_datavault.suggest.text import Entry, model_text, one_or_list, spelled
from reservoir_datavault.vault import open_relations

Columns = tuple[Column, ...]


def suggest(project: Project, principal: Principal, tables: Sequence[str], *, committed: bool = False) -> str:
    """The text of a model of these tables, or of all."""
    heads = (project.lake.table(table).snapshot() for table in project.lake.names())
    names = list(dict.fromkeys(tables)) or [head.name for head in heads if head and not head.facts.is_view]
    if not names:
        raise ReservoirError("The lake has no tables to draft a model from. Add one with `reservoir load`.")
    with open_relations(project, connect(project, principal), committed) as relations:
        draft = _Draft(survey(relations, names))
        notes = [*relations.notes, *draft.notes]
    if not draft.sections["hubs"]:
        raise ReservoirError(
            f"Found no key in {', '.join(names)}: no column identifies rows, repeats the Kafka key or is named "
            "like `customer_id`. Write the model by hand, as docs/vault.md shows."
        )
    return model_text(notes, draft.sections)


class _Draft:
    def __init__(self, found: Survey) -> None:
        self.sections: dict[str, list[Entry]] = {"hubs": [], "links": [], "satellites": []}
        self.notes = [f"Left out: {table}, which has no rows." for table in found.empty]
        self._names: set[str] = set()
        self._hubs: list[DraftHub] = []
        self._ends: dict[Profile, list[End]] = {table: [] for table in found.keys}
        self._find_hubs(found)
        self.sections["hubs"] += map(_hub_entry, self._hubs)
        for table, key in found.keys.items():
            if ends := sorted(self._ends[table], key=lambda end: table.columns.index(end.columns[0])):
                self._describe(table, key, ends)
            else:
                self.notes.append(f"Left out: {table.name}, in which no column is or refers to a key.")

    def _find_hubs(self, found: Survey) -> None:
        owned: dict[Profile, DraftHub] = {}
        for table, key in found.owners.items():
            why = "The Kafka key of" if key.from_kafka else "Unique in"
            owned[table] = self._hub(_row_name(table), key.columns, f"{why} {table.name}.")
            self._attach(table, owned[table], key.columns)
        heirs = {
            each.table: each.parent
            for each in found.references
            if _is_key(found.keys[each.table], each.columns)
        }
        for reference in found.references:
            parent, table = reference.parent, reference.table
            while parent not in owned:
                parent = heirs[parent]
            self._attach(table, owned[parent], reference.columns)
            if reference.share < 0.995:
                where = f"{table.name}.{'+'.join(spelled(column.label) for column in reference.columns)}"
                owned[parent].notes.append(f"It has about {reference.share:.0%} of the values in {where}.")
        guessed: dict[wording.Words, DraftHub] = {}
        for table, columns in found.strays.items():
            for column in columns:
                if column.words not in guessed:
                    note = "Guessed from the column's name: no table has it as its key."
                    guessed[column.words] = self._hub("_".join(wording.stem(column.words)), (column,), note)
                self._attach(table, guessed[column.words], (column,))

    def _hub(self, name: str, key: Columns, note: str) -> DraftHub:
        self._hubs.append(DraftHub(_fresh(name, self._names), _labels(key), [note]))
        return self._hubs[-1]

    def _attach(self, table: Profile, hub: DraftHub, columns: Columns) -> None:
        hub.sources.append((table.name, _labels(columns)))
        self._ends[table].append(End(hub, columns))

    def _describe(self, table: Profile, key: Key | None, ends: Sequence[End]) -> None:
        grain = grain_of(table, key, ends)
        common: dict[str, object] = {"from": table.name}
        if grain.effective:
            common["effective"] = grain.effective.label
        if (subject := grain.subject) is None:
            parent = self._link(_row_name(table), table, ends, grain.own, [_why(key)])[0]
        else:
            parent, others = subject.hub.name, [end for end in ends if end is not subject]
            if others:
                name = f"{_row_name(table)}_{'references' if others[1:] else _role_name(others[0])}"
                link, roles = self._link(name, table, ends, [], [])
                if grain.versioned:
                    driver = roles[ends.index(subject)]
                    self._satellite(f"{link}_effectivity", [], {"of": link, **common, "driving_key": driver})
            if any(end.hub is subject.hub for end in others):
                common["key"] = one_or_list(_labels(subject.columns))
        if grain.payload:
            fields = {"of": parent, **common, "columns": list(_payload(grain.payload, f"{parent}_hk"))}
            self._satellite(f"{_row_name(table)}_details", [_why(key)] * grain.versioned, fields)

    def _link(
        self, name: str, table: Profile, ends: Sequence[End], own: Sequence[Column], notes: list[str]
    ) -> tuple[str, list[str]]:
        """Returns its name, and that of each end's role."""
        name = _fresh(f"{name}_link" if name in self._names else name, self._names)
        taken = {name}
        roles = {_fresh(_role_name(end), taken): end for end in ends}
        fields: dict[str, object] = {
            "from": table.name,
            **({"key": one_or_list(_labels(own))} if own else {}),
        }
        fields["hubs"] = {role: _role_value(role, end) for role, end in roles.items()}
        self.sections["links"].append(Entry(name, notes, fields))
        return name, list(roles)

    def _satellite(self, name: str, notes: list[str], fields: dict[str, object]) -> None:
        self.sections["satellites"].append(Entry(_fresh(name, self._names), notes, fields))


def _why(key: Key | None) -> str:
    if key is None:
        return "No unique key was found, so rows with the same keys count as versions."
    columns = ", ".join(map(spelled, _labels(key.columns)))
    return (
        f"Rows with one Kafka key, {columns}, are versions."
        if key.from_kafka
        else f"Rows are unique by {columns}."
    )


def _is_key(key: Key | None, columns: Columns) -> bool:
    return key is not None and key.columns == columns


def _labels(columns: Sequence[Column]) -> list[str]:
    return [column.label for column in columns]


def _row_name(table: Profile) -> str:
    """`dim_customers` keeps its prefix, or the table would hide the view `dim_customer` of its hub."""
    head, _, last = table.name.rpartition("_")
    return f"{head}_{wording.singular(last)}"


def _fresh(wanted: str, taken: set[str]) -> str:
    """A valid name that is not taken, and now is. Hub `x_history` would share a view with hub `x`."""
    name = re.sub(r"[^a-z0-9]+", "_", wanted).strip("_")[:100]
    name = name if name[:1].isalpha() else f"key_{name}".rstrip("_")
    name += "_entry" * name.endswith("_history")
    taken.add(
        name := next(each for each in chain([name], (f"{name}_{n}" for n in count(2))) if each not in taken)
    )
    return name


def _role_name(end: End) -> str:
    words = wording.stem(end.columns[0].words)
    plain = len(end.columns) > 1 or not words or _labels(end.columns) == end.hub.key
    return end.hub.name if plain or end.hub.name.startswith("_".join(words)) else "_".join(words)


def _role_value(role: str, end: End) -> object:
    key = one_or_list(_labels(end.columns))
    return key if role == end.hub.name else {"hub": end.hub.name, "key": key}


def _hub_entry(hub: DraftHub) -> Entry:
    def source(table: str, columns: list[str]) -> object:
        if columns == hub.key:
            return table
        return f"{table}.{columns[0]}" if len(columns) == 1 else {"table": table, "key": columns}

    sources = [source(*each) for each in hub.sources]
    return Entry(hub.name, hub.notes, {"key": one_or_list(hub.key), "from": one_or_list(sources)})


def _payload(columns: Sequence[Column], hk: str) -> Iterator[object]:
    """A column takes another name where the satellite could not show it under its own."""
    taken = {column.label.lower() for column in columns} | {*RESERVED, hk}
    for column in columns:
        unfit = "." in column.label or column.label.lower() in (*RESERVED, hk)
        yield {_fresh(f"source_{column.label.lower()}", taken): column.label} if unfit else column.label
