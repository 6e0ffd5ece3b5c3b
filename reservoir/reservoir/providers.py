"""Kafka Connect's config providers: `${env:NAME}`, `${file:PATH:KEY}` and `${directory:PATH:FILE}`."""

import re
from collections.abc import Mapping
from pathlib import Path

REFERENCE = re.compile(r"\$\{(\w+):(?:([^}]*):)?([^}:]*)\}")
FROM_FILES = ("file", "directory", "dir")


def fetch(reference: re.Match[str], root: Path, environment: Mapping[str, str]) -> str:
    """What a `REFERENCE` stands for. A `ValueError` goes on from its subject, as in "uses ..., but ..."."""
    provider, path, name = reference.groups()
    if provider == "env":
        if name not in environment:
            raise ValueError(f"uses {reference[0]}, but {name} is not set. Set that variable.")
        return environment[name]
    if provider not in FROM_FILES or not path:
        raise ValueError(
            f"uses the provider {reference[0]}, which is unknown. "
            "Write ${env:NAME}, ${file:PATH:KEY} or ${directory:PATH:FILE}."
        )
    import javaproperties

    file = root / path if provider == "file" else root / path / name
    try:
        text = file.read_text(encoding="utf-8-sig")
        return javaproperties.loads(text)[name] if provider == "file" else text.rstrip("\r\n")
    except OSError as error:
        raise ValueError(f"uses {reference[0]}, but {file} cannot be read: {error.strerror}.") from None
    except ValueError:
        raise ValueError(f"uses {reference[0]}, but {file} is not UTF-8 or has a bad escape.") from None
    except KeyError:
        raise ValueError(f"uses {reference[0]}, but {file} has no key {name}. Add it.") from None
