"""Sandboxes in the project's store."""

from collections.abc import Callable

import msgspec
from sqlalchemy import select

from reservoir.errors import NotFound, ReservoirError
from reservoir.project import Project
from reservoir.store.database import reading, transaction
from reservoir.store.tables import sandboxes
from reservoir_deploy.sandbox.model import Sandbox

_decode = msgspec.json.Decoder(Sandbox).decode


class UnknownSandbox(NotFound):
    def __init__(self, name: str) -> None:
        super().__init__(f"There is no sandbox named {name}. `reservoir sandbox list` shows them.")


def all_sandboxes(project: Project) -> list[Sandbox]:
    with reading(project) as connection:
        return list(map(_decode, connection.scalars(select(sandboxes.c.record).order_by(sandboxes.c.name))))


def get_sandbox(project: Project, name: str) -> Sandbox:
    with reading(project) as connection:
        if record := connection.scalar(select(sandboxes.c.record).where(sandboxes.c.name == name)):
            return _decode(record)
    raise UnknownSandbox(name)


def add_sandbox(project: Project, sandbox: Sandbox) -> None:
    name = sandbox.description.name
    with transaction(project) as connection:
        if connection.scalar(select(sandboxes.c.name).where(sandboxes.c.name == name)):
            raise ReservoirError(f"A sandbox named {name} exists already. Choose another name.")
        connection.execute(sandboxes.insert().values(name=name, record=msgspec.json.encode(sandbox).decode()))


def change_sandbox(project: Project, name: str, change: Callable[[Sandbox], Sandbox]) -> Sandbox:
    """Read, change and write in one transaction, so `change` must not use the store itself."""
    with transaction(project) as connection:
        if not (record := connection.scalar(select(sandboxes.c.record).where(sandboxes.c.name == name))):
            raise UnknownSandbox(name)
        changed = change(_decode(record))
        written = msgspec.json.encode(changed).decode()
        connection.execute(sandboxes.update().where(sandboxes.c.name == name).values(record=written))
    return changed
