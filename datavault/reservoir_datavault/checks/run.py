"""Runs the checks, all on the tables of one moment."""

from collections.abc import Iterator

from reservoir.access.principal import Principal
from reservoir.catalog import view_files
from reservoir.project import Project
from reservoir.query.sql import listed, text
from reservoir.words import ModelError
from reservoir_datavault.checks.data import CHECKS, Question
from reservoir_datavault.checks.findings import EXAMPLES, Finding
from reservoir_datavault.checks.spellings import spellings, written
from reservoir_datavault.loader import load_model
from reservoir_datavault.model import Entity, Raw
from reservoir_datavault.names import views
from reservoir_datavault.vault import Vault, open_vault


def check(
    project: Project, principal: Principal, *, committed: bool = False, data: bool = True
) -> tuple[list[Finding], list[str]]:
    """The findings, and notes on what was read. Data is checked only once the model has no mistakes."""
    try:
        model = load_model(project)
    except ModelError as error:
        return [Finding.of_model(error)], []
    with open_vault(project, principal, committed=committed) as vault:
        mistakes = {str(error): error for error in (*_missing(vault), *_hidden(project, vault))}
        findings = list(map(Finding.of_model, mistakes.values()))
        if data and not findings:
            for entity in model.entities.values():
                questions = (question for ask in CHECKS for question in ask(vault, entity))
                findings += filter(None, (_answer(vault, entity, question) for question in questions))
        return findings, vault.relations.notes


def _missing(vault: Vault) -> Iterator[ModelError]:
    """The first table or column that each entity lacks."""
    for entity in vault.model.entities.values():
        try:
            if isinstance(entity, Raw):
                vault.shape(entity)
        except ModelError as error:
            yield error


def _hidden(project: Project, vault: Vault) -> Iterator[ModelError]:
    files, tables = view_files(project), project.lake.names()
    for view in views(vault.model).values():
        head = project.lake.table(view.name).snapshot() if view.name in tables else None
        if view.name in files or (head and not head.facts.is_view):
            rival = f"views/{files[view.name].name}" if view.name in files else f"Table {view.name}"
            yield ModelError(view.entity.name, f"{rival} hides the vault's {view.name}. Rename one of them.")


def _answer(vault: Vault, entity: Entity, question: Question) -> Finding | None:
    [(count, first)] = vault.database.execute(
        f"SELECT count(*), min([hk::VARCHAR, detail], {EXAMPLES}) FROM ({question.sql})"
    ).fetchall()
    if not count:
        return None
    examples = [detail for _, detail in first]
    if owner := question.keys_of:
        hashes = listed(text(hk) for hk, _ in first)
        spelled = f"SELECT hk, min({written(owner)}) FROM {spellings(vault, owner)} WHERE hk IN ({hashes})"
        keys = dict(vault.database.execute(f"{spelled} GROUP BY hk").fetchall())
        examples = [" ".join(filter(None, [keys.get(hk, hk), detail])) for hk, detail in first]
    message = f"{count:,} {question.counted}. {question.remedy}"
    return Finding.of_data(question.check, entity, message, count, sorted(examples))
