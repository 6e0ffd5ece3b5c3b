"""References to secrets in the keys of a connector."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from reservoir import providers
from reservoir.keys import BadKeys


def resolve(keys: Mapping[str, str], root: Path) -> tuple[dict[str, str], set[str]]:
    """The keys with each reference replaced, and the values that the providers gave."""
    given: set[str] = set()

    def fetch(reference: re.Match[str]) -> str:
        given.add(value := providers.fetch(reference, root, os.environ))
        return value

    resolved, faults = {}, {}
    for key, value in keys.items():
        try:
            resolved[key] = providers.REFERENCE.sub(fetch, value)
        except ValueError as error:
            faults[key] = str(error)
    if faults:
        raise BadKeys(faults)
    return resolved, given
