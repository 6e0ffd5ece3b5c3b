"""`reservoir access`: grants, owners and the audit log."""

import click


@click.group()
def access() -> None:
    """Manage users, and what they may read."""


COMMANDS = [access]
