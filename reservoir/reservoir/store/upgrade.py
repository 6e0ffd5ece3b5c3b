"""Running the store's migrations. Alembic is slow to import, so only an outdated store loads this."""

import threading

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from reservoir.store.tables import REVISION
from reservoir.versions import NewerFormat

_running = threading.Lock()  # Alembic keeps the migration in progress in global variables


def upgrade(connection: Connection, revision: str | None, name: str) -> None:
    """Migrate from `revision` inside the caller's transaction, so that a crash leaves the old schema."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "reservoir.store:migrations")
    with _running:
        known = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
        if revision not in (None, *known):
            raise NewerFormat(name, revision, REVISION)
        command.upgrade(config, "head")
