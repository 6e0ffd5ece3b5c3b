"""What a project keeps in `data/` about its local stack: secrets, and where services listen."""

import fcntl
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import msgspec

from reservoir.durable import replace_file
from reservoir.errors import ReservoirError
from reservoir.locks import held, is_held, read_held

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
        """Publish a `host:port` of a service, beside any others, until the block ends or this process dies."""
        for path in self._announcements(service):
            if not is_held(path):
                path.unlink(missing_ok=True)
        name = f"{service}.{time.time_ns():020}{secrets.token_hex(4)}.{_pid_space()}.address"
        with held(self.folder("run") / name, address):
            yield

    def addresses(self, service: str) -> list[str]:
        """All that living processes have announced for a service, the newest first."""
        return [address for address in map(read_held, self._announcements(service)) if address is not None]

    def address(self, service: str) -> str | None:
        """Where a service listens, or None if no living process has announced it."""
        return next(iter(self.addresses(service)), None)

    def is_elsewhere(self, service: str) -> bool:
        """Whether it was announced from another container or machine, so that its pid means nothing here."""
        living = filter(is_held, self._announcements(service))
        return any(space != _pid_space() for path in living for space in path.name.split(".")[2:-1])

    def _announcements(self, service: str) -> list[Path]:
        return sorted((self._folder / "run").glob(f"{service}.*address"), reverse=True)


@cache
def _pid_space() -> str:
    """The same for all processes that know each other by the same pids."""
    with suppress(FileNotFoundError):  # only Linux has namespaces
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
        return f"{boot}-{Path('/proc/self/ns/pid').stat().st_ino}"
    return os.uname().nodename.replace(".", "-")
