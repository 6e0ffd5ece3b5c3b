"""Who is asking. Every read takes a principal."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Principal:
    name: str
    local: bool  # runs our code as their own process, so their SQL may touch whatever files they can


OWNER = Principal("owner", local=True)
TOKEN_HOLDER = Principal("owner", local=False)
