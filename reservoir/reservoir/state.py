"""What a project keeps in `data/` about its local stack: secrets, and where services listen."""

import fcntl
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from reservoir.durable import replace_file
from reservoir.errors import ReservoirError

USERNAME = "reservoir"


class Secrets(msgspec.Struct, frozen=True):
    kafka_password: str
    token: str


class LocalState:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def folder(self, *names: str) -> Path:
        """A folder under `data/`, made if need be. Only its owner can enter `data/`."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        if self._folder.stat().st_mode & 0o077:
            self._folder.chmod(0o700)
        folder = self._folder.joinpath(*names)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def names_in(self, name: str) -> list[str]:
        """What a folder under `data/` holds. Nothing is made."""
        return sorted(path.name for path in self._folder.glob(f"{name}/*"))

    def saved_secrets(self) -> Secrets | None:
        path = self._folder / "secrets.json"
        try:
            return msgspec.json.decode(path.read_bytes(), type=Secrets) if path.exists() else None
        except msgspec.DecodeError:
            raise ReservoirError(
                f"{path} is damaged. Run `reservoir down` and delete it, to get a new password and token."
            ) from None

    def secrets(self) -> Secrets:
        """Generated on first use, and the same from then on."""
        if found := self.saved_secrets():
            return found  # without the lock, which a suspended process might hold
        with (self.folder() / "secrets.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (found := self.saved_secrets()):
                found = Secrets(secrets.token_hex(24), secrets.token_hex(24))
                replace_file(self._folder / "secrets.json", msgspec.json.encode(found))
            return found

    @contextmanager
    def announce(self, service: str, address: str) -> Iterator[None]:
        """Publish a service's `host:port` until the block ends or this process dies."""
        path = self.folder("run") / f"{service}.address"
        replace_file(path, address.encode())
        with path.open() as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            yield

    def address(self, service: str) -> str | None:
        """Where a service listens, or None if no living process has announced it."""
        try:
            with (self._folder / "run" / f"{service}.address").open() as announced:
                try:
                    fcntl.flock(announced, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return announced.read()
        except FileNotFoundError:
            pass
        return None
