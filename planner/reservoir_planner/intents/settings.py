"""Which operators a request can use, and with what options."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from reservoir.errors import ReservoirError, suggestion
from reservoir_planner.intents.decompose import Atom, decompose
from reservoir_planner.intents.goals import attributes_of
from reservoir_planner.intents.model import Domain, Operator, Reference, Wish, folded
from reservoir_planner.intents.request import Request


@dataclass
class Settings:
    atoms: list[Atom] = field(default_factory=list)  # with the settings that the request allows
    values: dict[str, dict[str, str]] = field(default_factory=dict)  # each operator's other options
    barred: dict[str, str] = field(
        default_factory=dict
    )  # what an operator that cannot be used is waiting for

    @property
    def usable(self) -> list[Atom]:
        return [atom for atom in self.atoms if atom.operator.name not in self.barred]


def settle(
    domain: Domain,
    request: Request,
    wishes: Sequence[Wish],
    tables: Callable[[], Mapping[str, Sequence[str]]] = dict,
) -> Settings:
    """`tables` gives the columns of those that could serve as reference tables."""
    given, settings, tables = _given(domain, request.options), Settings(), cache(tables)
    for operator in domain.operators.values():
        own = given.get(operator.name, {})
        pinned = {name: value for name, value in own.items() if name in operator.options}
        settings.atoms += [atom for atom in decompose(operator) if pinned.items() <= atom.settings.items()]
        values = {**operator.parameters, **{name: value for name, value in own.items() if name not in pinned}}
        asked_for = any(
            state.has & attributes_of(wishes)
            for clause in operator.clauses
            for state in clause.gives.values()
        )
        for name, reference in operator.references.items():
            if name not in own and (found := _find(reference, tables(), asked_for)):
                values[name] = found
            elif name not in own:
                settings.barred[operator.name] = (
                    f"{reference.description} with the columns {', '.join(reference.columns)} (load one as "
                    f"`{reference.default}`, or name yours with `--option {operator.name}.{name}=TABLE`)"
                )
        settings.values[operator.name] = {name: value for name, value in values.items() if value}
    return settings


def _find(reference: Reference, tables: Mapping[str, Sequence[str]], search: bool) -> str | None:
    """The table of the default name, or else the only one that has the columns."""
    if reference.default in tables:
        return reference.default
    wanted, others = {column.lower() for column in reference.columns}, tables.items() if search else ()
    fit = [name for name, columns in others if wanted <= {column.lower() for column in columns}]
    return fit[0] if len(fit) == 1 else None


def _given(domain: Domain, options: Mapping[str, str]) -> dict[str, dict[str, str]]:
    given: dict[str, dict[str, str]] = {}
    for key, value in options.items():
        name, _, option = key.partition(".")
        if not (operator := domain.operators.get(folded(name))):
            known = [str(one.name) for one in domain.operators.values()]
            hint = suggestion(name, known) or " Write an option as OPERATOR.OPTION=VALUE."
            raise ReservoirError(f"There is no operator `{name}`.{hint}")
        given.setdefault(operator.name, {})[option] = _checked(operator, option, value)
    return given


def _checked(operator: Operator, option: str, value: str) -> str:
    known = [*operator.options, *operator.parameters, *operator.references]
    if option not in known and not (operator.references and option.startswith("columns.")):
        raise ReservoirError(
            f"{operator.name} has no option `{option}`. Its options are: {', '.join(known) or 'none'}."
        )
    if option not in operator.options:
        return value
    if setting := next((one for one in operator.options[option] if folded(one) == folded(value)), None):
        return setting
    raise ReservoirError(
        f"{operator.name}.{option} cannot be `{value}`. Choose from {', '.join(operator.options[option])}."
    )
