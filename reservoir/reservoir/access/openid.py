"""Signing in through an OpenID Connect provider, and which user its answer stands for."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, select
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from reservoir.access.principal import Principal
from reservoir.access.users import enrol, find_principal, name_problem
from reservoir.errors import Forbidden, Unavailable
from reservoir.project import Project
from reservoir.store.columns import equals_in_any_case
from reservoir.store.database import transaction
from reservoir.store.tables import memberships, users

PATIENCE = 10.0  # seconds


class Provider:
    def __init__(self, project: Project) -> None:
        from authlib.integrations.starlette_client import OAuth

        self._project = project
        access = project.settings.access
        self._issuer = str(access.oidc_issuer).rstrip("/")
        self._client = OAuth().register(
            "provider",
            client_id=access.oidc_client_id,
            client_secret=access.oidc_client_secret,
            server_metadata_url=f"{self._issuer}/.well-known/openid-configuration",
            client_kwargs={"scope": access.oidc_scope, "code_challenge_method": "S256", "timeout": PATIENCE},
        )

    async def send_there(self, request: Request, callback: str) -> Response:
        with self._asking():
            redirect: Response = await self._client.authorize_redirect(request, callback)
        return redirect

    async def receive(self, request: Request) -> Principal:
        """Authlib checks the state, and the ID token's signature, issuer, audience, nonce and age."""
        with self._asking():
            claims = (await self._client.authorize_access_token(request)).get("userinfo")
        if not claims:
            raise Forbidden("The provider sent no ID token. `access.oidc_scope` must include `openid`.")
        return await run_in_threadpool(admit, self._project, claims)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        import httpx2
        from authlib.common.errors import AuthlibBaseError

        try:
            yield
        except AuthlibBaseError as error:
            raise Forbidden(f"The sign-in failed: {str(error).rstrip('.: ')}. Try again.") from None
        except (httpx2.HTTPError, ValueError) as error:
            raise Unavailable(
                f"{self._issuer} did not answer as an OpenID provider ({type(error).__name__}). "
                "Try again, or have `access.oidc_issuer` checked."
            ) from None


def admit(project: Project, claims: Mapping[str, Any]) -> Principal:
    """The user whom these verified claims stand for, now in the groups that they name."""
    access = project.settings.access
    claimed = claims.get(access.oidc_groups_claim) or []
    # Keycloak writes a group as a path.
    groups = {str(group).removeprefix("/") for group in (claimed if isinstance(claimed, list) else [claimed])}
    welcome = bool((groups | {"*"}).intersection(access.oidc_admit))
    with transaction(project) as connection:
        name = _known_as(connection, claims) or _create(connection, claims, welcome)
        if not find_principal(connection, name):
            raise Forbidden(f"The user {name} was removed. Ask an administrator.")
        connection.execute(memberships.delete().where(memberships.c.user == name, memberships.c.provided))
        fit = [group for group in groups if not name_problem(connection, group, group=True)]
        enrol(connection, name, fit, provided=True)
        principal = find_principal(connection, name)
    assert principal
    return principal


def _known_as(connection: Connection, claims: Mapping[str, Any]) -> str | None:
    """People can often choose their own user name at a provider, so it never picks an existing user."""
    name: str | None = connection.scalar(select(users.c.name).where(users.c.subject == _subject(claims)))
    if not name and (email := _verified_email(claims)):
        waiting = select(users.c.name).where(
            equals_in_any_case(users.c.email, email), users.c.subject.is_(None)
        )
        if name := connection.scalar(waiting.order_by(users.c.removed)):
            connection.execute(users.update().where(users.c.name == name).values(subject=_subject(claims)))
    return name


def _create(connection: Connection, claims: Mapping[str, Any], welcome: bool) -> str:
    email = _verified_email(claims)
    wishes = [str(wish) for wish in (claims.get("preferred_username"), email, claims["sub"]) if wish]
    name = next((wish for wish in wishes if not name_problem(connection, wish)), None)
    if not welcome or not name:
        remedy = f"a user with the address {email}" if email else "one of your groups to `access.oidc_admit`"
        raise Forbidden(
            f"The provider knows you as {wishes[0]}, but Reservoir does not. "
            f"Ask an administrator to add {remedy}."
        )
    row = {"name": name, "email": email, "subject": _subject(claims)}
    connection.execute(users.insert().values(admin=False, removed=False, **row))
    return name


def _subject(claims: Mapping[str, Any]) -> str:
    return f"{claims['iss']} {claims['sub']}"


def _verified_email(claims: Mapping[str, Any]) -> str | None:
    return claims.get("email") if claims.get("email_verified") in (True, "true") else None
