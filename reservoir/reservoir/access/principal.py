"""Who is asking. Every read takes a principal."""

from dataclasses import dataclass

from reservoir.errors import Forbidden

EVERYONE = "everyone"  # the group that every user is in


@dataclass(frozen=True)
class Principal:
    name: str
    local: bool = False  # runs our code as their own process, so their SQL may touch whatever files they can
    admin: bool = False
    groups: frozenset[str] = frozenset()
    sandbox: str | None = None  # asks from inside this sandbox, and holds only its grants

    @property
    def unlimited(self) -> bool:
        """Whether no grant limits them. Inside a sandbox, even an administrator holds only its grants."""
        return self.admin and not self.sandbox

    @property
    def grantees(self) -> frozenset[str]:
        """The names under which this principal holds grants. Users and groups never share a name."""
        if self.sandbox:
            return frozenset({sandbox_grantee(self.sandbox)})
        return self.groups | {self.name, EVERYONE}


def sandbox_grantee(sandbox: str) -> str:
    return f"sandbox:{sandbox}"


OWNER = Principal("owner", local=True, admin=True)
TOKEN_HOLDER = Principal("owner", admin=True)


def require_admin(principal: Principal, deed: str) -> Principal:
    if not principal.admin:
        raise Forbidden(
            f"Only an administrator may {deed}, and {principal.name} is not one. Ask one of them."
        )
    return principal
