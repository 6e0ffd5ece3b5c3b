"""The changes that REST callers and commands make to connectors."""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

from msgspec.structs import replace

from reservoir.connector import Connector
from reservoir.errors import ReservoirError, Unavailable
from reservoir.lineage import Node, forget
from reservoir.project import Project
from reservoir_connectors import hiding
from reservoir_connectors.cluster.entries import Entry, Missing, Taken, Target, existing
from reservoir_connectors.cluster.runs import STUCK_SECONDS
from reservoir_connectors.cluster.store import SESSION_SECONDS, Store
from reservoir_connectors.configs import Config, find_class, parse_config
from reservoir_connectors.status import StatusFile, log

_END_SECONDS = STUCK_SECONDS + SESSION_SECONDS + 10


class NotFreed(ReservoirError):
    """A connector is removed, but may still hold something on another server."""


class Control:
    def __init__(self, project: Project, store: Store) -> None:
        self.project, self.store = project, store

    def config(self, entry: Entry) -> Config:
        return parse_config(entry.keys, self.project.root)

    def create(self, name: str, keys: Mapping[str, str], target: Target = "running") -> Entry:
        def fresh(entry: Entry) -> Entry:
            if entry.exists:
                raise Taken(f"Connector {name} already exists")
            return self._defined(replace(entry.removed(), target=target), name, keys)

        return self._update(name, fresh)

    def put(self, name: str, keys: Mapping[str, str]) -> tuple[Entry, bool]:
        """Create or replace a config. Also returns whether the connector is new."""
        is_new = False

        def replaced(entry: Entry) -> Entry:
            nonlocal is_new
            is_new = not entry.exists
            return self._defined(entry.removed() if is_new else entry, name, keys)

        return self._update(name, replaced), is_new

    def patch(self, name: str, changes: Mapping[str, str | None]) -> Entry:
        def patched(entry: Entry) -> Entry:
            keys = {**hiding.masked(entry.keys), **changes}
            return self._defined(entry, name, {key: text for key, text in keys.items() if text is not None})

        return self.amend(name, patched)

    def aim(self, name: str, target: Target) -> None:
        self.amend(name, lambda entry: entry.aimed_at(target))

    def restart(self, name: str, numbers: Collection[int]) -> None:
        def restarted(entry: Entry) -> Entry:
            if stray := [number for number in numbers if number not in range(entry.tasks)]:
                raise Missing(f"Unknown task: {name}-{stray[0]}")
            return replace(
                entry, restarts=entry.restarts | {n: entry.restarts.get(n, 0) + 1 for n in numbers}
            )

        self.amend(name, restarted)

    def reset_topics(self, name: str) -> None:
        self.amend(name, lambda entry: replace(entry, topic_resets=entry.topic_resets + 1))

    def remove(self, name: str) -> str | None:
        """Remove a connector, and once its tasks have ended, let it free what it holds on other servers.

        Returns why its positions were cleared, if they were. After `NotFreed`, call it again to try again.
        """

        def removed(entry: Entry) -> Entry:
            if not (keys := entry.keys or entry.unfreed):
                raise Missing(f"Connector {name} not found")
            if must_free(entry) and StatusFile(self.project, name).is_running():
                raise ReservoirError(f"Connector {name} is running in the foreground. End that run first.")
            return replace(entry.removed(), unfreed=keys if must_free(entry) else {})

        keys = self._update(name, removed).unfreed
        try:
            self.await_end(name)
            if (view := self.store.view()).entries.get(name, Entry()).keys:
                return None  # someone has added it again
            self.store.publish({task: None for task in view.reports if task.connector == name})
            with suppress(ReservoirError):
                forget(self.project, Node("connector", name))
            return self._free(name, keys) if keys else None
        except ReservoirError as error:
            if not keys:
                return None
            raise NotFreed(
                f"Connector {name} is removed, but could not free what it holds on other servers. {error} "
                f"To try again, run `reservoir connect remove {name}`."
            ) from None

    def await_end(self, name: str) -> None:
        """Return once no living worker holds a task of this connector."""
        deadline = time.monotonic() + _END_SECONDS
        while self.store.view().is_held(name):
            if time.monotonic() > deadline:
                raise Unavailable(f"The tasks of connector {name} have not ended within {_END_SECONDS} s.")
            time.sleep(0.05)

    def _free(self, name: str, keys: dict[str, str]) -> str | None:
        from reservoir_connectors.positions import clear_positions
        from reservoir_connectors.task import explain

        config = parse_config(keys, self.project.root)
        log.info("Connector %s is removed, and now frees what it holds on other servers.", name)
        try:
            own_name = self.store.cluster.own_name(name)
            reason: str | None = config.connector_type.remove(config.settings, own_name, self.project.root)
        except Exception as error:
            raise ReservoirError(explain(error, config)) from None
        if reason:
            clear_positions(self.store.cluster, config)
        self._update(name, lambda entry: replace(entry, unfreed={}))
        return reason and config.hide(reason)

    def _defined(self, entry: Entry, name: str, keys: Mapping[str, str]) -> Entry:
        if keys.get("name", name) != name:
            raise ReservoirError(f"The config gives the name {keys['name']}, but the connector is {name}.")
        whole = hiding.unmasked({**keys, "name": name}, entry.keys)
        config = parse_config(whole, self.project.root)
        if config.name != name:
            raise ReservoirError(f"{name!r} cannot name a connector. Write it out, with no space around it.")
        return entry.defined(whole, config)

    def amend(self, name: str, change: Callable[[Entry], Entry]) -> Entry:
        return self._update(name, lambda entry: change(existing({name: entry}, name)))

    def _update(self, name: str, change: Callable[[Entry], Entry]) -> Entry:
        changed: dict[str, Entry] = {}

        def decide(entries: dict[str, Entry]) -> dict[str, Entry]:
            changed[name] = change(entries.get(name, Entry()))
            return changed

        self.store.change(decide)
        return changed[name]


def must_free(entry: Entry) -> bool:
    """Whether removing this connector acts on other servers."""
    if entry.after_import:  # it has never run here, so whatever it holds is still the original's
        return False
    keys = entry.keys or entry.unfreed
    try:
        connector_type = find_class(keys.get("connector.class", "").strip())[2]
    except ReservoirError:
        return False
    hook = getattr(connector_type, "remove", None)
    return hook is not None and getattr(hook, "__func__", None) is not vars(Connector)["remove"].__func__
