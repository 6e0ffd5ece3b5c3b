"""Carries a WebSocket's messages to a sandbox and back, for as long as its user is let in."""

import asyncio
from collections.abc import AsyncIterable, Awaitable, Callable
from contextlib import suppress

from starlette.concurrency import run_in_threadpool
from starlette.types import Scope
from starlette.websockets import WebSocket, WebSocketDisconnect

from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir.web import signed_in
from reservoir_deploy.sandbox.control import admit

RECHECK = 0.5  # seconds


async def is_admitted(project: Project, name: str, scope: Scope) -> bool:
    def check() -> bool:
        with suppress(ReservoirError):
            return bool((who := signed_in(project, scope)) and admit(project, who, name))
        return False

    return await run_in_threadpool(check)


async def relay(
    project: Project,
    name: str,
    user: WebSocket,
    send: Callable[[str | bytes], Awaitable[None]],
    replies: AsyncIterable[str | bytes],
) -> None:
    """Whoever loses their right gets no further message in, and is cut off within `RECHECK`."""

    async def inward() -> None:
        while (message := await user.receive())["type"] == "websocket.receive":
            if not await is_admitted(project, name, user.scope):
                return
            with suppress(ConnectionError):  # its last replies may still be on their way
                await send(message["bytes"] if message.get("text") is None else message["text"])

    async def outward() -> None:
        async for reply in replies:
            await (user.send_text(reply) if isinstance(reply, str) else user.send_bytes(reply))

    async def watch() -> None:
        while await is_admitted(project, name, user.scope):
            await asyncio.sleep(RECHECK)

    tasks = [asyncio.create_task(part()) for part in (inward, outward, watch)]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    with suppress(RuntimeError, WebSocketDisconnect):  # the user may have gone
        await user.close()
