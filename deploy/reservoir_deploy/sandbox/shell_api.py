"""The console's routes into a sandbox, for members who have a token and not the project's folder."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

import msgspec
from fastapi import APIRouter, Body, Request, WebSocket
from starlette.concurrency import run_in_threadpool

from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir.web import Caller
from reservoir_deploy.sandbox import control
from reservoir_deploy.sandbox.frames import CHUNK, Kind, Start, frame
from reservoir_deploy.sandbox.relay import relay


def shell_router(project: Project) -> APIRouter:
    router = APIRouter(prefix="/api/sandboxes/{name}")

    @router.get("/notebook")
    def notebook(name: str, who: Caller, request: Request) -> dict[str, str]:
        return {"url": control.notebook_link(project, who, name, request.url.hostname)}

    @router.post("/packages")
    def packages(
        name: str,
        who: Caller,
        add: Annotated[tuple[str, ...], Body()] = (),
        remove: Annotated[tuple[str, ...], Body()] = (),
    ) -> dict[str, tuple[str, ...]]:
        return {"packages": control.change_packages(project, who, name, add, remove)}

    @router.websocket("/shell")
    async def shell(name: str, who: Caller, user: WebSocket) -> None:
        """The first message is a `Start` as JSON. All others, both ways, are the bytes of frames."""
        await run_in_threadpool(control.admit, project, who, name)
        await user.accept()
        try:
            start = msgspec.json.decode((await user.receive()).get("text") or "", type=Start)
            connection = await run_in_threadpool(control.open_shell, project, who, name, start)
        except (ReservoirError, msgspec.DecodeError) as error:
            await user.send_bytes(frame(Kind.REFUSAL, str(error).encode()))
            await user.close()
            return
        with connection:
            connection.setblocking(False)
            loop = asyncio.get_running_loop()

            async def send(message: str | bytes) -> None:
                await loop.sock_sendall(connection, message.encode() if isinstance(message, str) else message)

            async def replies() -> AsyncIterator[bytes]:
                while chunk := await loop.sock_recv(connection, CHUNK):
                    yield chunk

            await relay(project, name, user, send, replies())

    return router
