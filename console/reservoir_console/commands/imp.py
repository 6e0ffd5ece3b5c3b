"""`reservoir imp`: filling the Information Marketplace."""

import click


@click.group()
def imp() -> None:
    """Index documents, and find data, documents and people."""


COMMANDS = [imp]
