"""`reservoir sandbox`: requests and their answers."""

import click


@click.group()
def sandbox() -> None:
    """Request, approve and use isolated environments on granted data."""


COMMANDS = [sandbox]
