"""What the registry holds, as the sum of its topic's records, and the questions asked of it."""

import hashlib
from collections.abc import Iterator

import msgspec

from reservoir.registry.formats import FORMATS
from reservoir.registry.records import Config, Key, Mode, Record, Retired, Version
from reservoir.registry.refusals import Code, Refusal
from reservoir.registry.schemas import Schema

LATEST = -1
DEFAULT_LEVEL = "BACKWARD"
DEFAULT_MODE = "READWRITE"


def fingerprint(schema: Schema, normalize: bool) -> str:
    """Equal for schemas that count as the same one."""
    text = FORMATS[schema.kind].canonical(schema.text, normalize)
    references = sorted(schema.references or ()) if normalize else schema.references or ()
    return hashlib.sha256(msgspec.json.encode([schema.kind, text, references])).hexdigest()


class Catalog:
    """Changed only by `apply`. Where a method takes `deleted`, that includes soft-deleted versions."""

    def __init__(self) -> None:
        self.configs: dict[str | None, Config] = {}  # by subject; None is the global one
        self.modes: dict[str | None, str] = {}
        self.retired: dict[int, str] = {}  # the fingerprint of each id that was ever hard-deleted
        self.highest_id = 0
        self._subjects: dict[str, dict[int, Version]] = {}
        self._uses: dict[int, dict[tuple[str, int], Version]] = {}
        self._ids: dict[str, set[int]] = {}  # by normalized fingerprint

    def apply(self, record: Record) -> None:
        match record:
            case Key(keytype="SCHEMA", subject=str(subject), version=int(number)), value:
                self._remove(subject, number)
                if isinstance(value, Version):
                    self._add(value)
            case Key(subject=subject), Config() as config:
                self.configs[subject] = config
            case Key(keytype="CONFIG", subject=subject), None:
                self.configs.pop(subject, None)
            case Key(subject=subject), Mode(mode):
                self.modes[subject] = mode
            case Key(keytype="MODE", subject=subject), None:
                self.modes.pop(subject, None)
            case _, Retired() as retired:
                self.retired[retired.id] = retired.fingerprint
                self.highest_id = max(self.highest_id, retired.id)

    def _add(self, version: Version) -> None:
        self._subjects.setdefault(version.subject, {})[version.version] = version
        self._uses.setdefault(version.id, {})[version.subject, version.version] = version
        self._ids.setdefault(fingerprint(version, normalize=True), set()).add(version.id)
        self.highest_id = max(self.highest_id, version.id)

    def _remove(self, subject: str, number: int) -> None:
        if version := self._subjects.get(subject, {}).pop(number, None):
            del self._uses[version.id][subject, number]

    def config(self, subject: str | None) -> Config:
        """The settings in force: the subject's own, else the global ones."""
        own, common = self.configs.get(subject, Config()), self.configs.get(None, Config())
        normalize = common.normalize if own.normalize is None else own.normalize
        return Config(own.level or common.level or DEFAULT_LEVEL, normalize)

    def mode(self, subject: str | None) -> str:
        return self.modes.get(subject) or self.modes.get(None, DEFAULT_MODE)

    def subjects(self, deleted: bool = False) -> list[str]:
        return [subject for subject in sorted(self._subjects) if self.versions(subject, deleted)]

    def versions(self, subject: str, deleted: bool = False) -> list[Version]:
        """Oldest first; empty for an unknown subject."""
        numbered = sorted(self._subjects.get(subject, {}).items())
        return [version for _, version in numbered if deleted or not version.deleted]

    def require_versions(self, subject: str, deleted: bool = False) -> list[Version]:
        if versions := self.versions(subject, deleted):
            return versions
        raise Refusal(Code.SUBJECT_NOT_FOUND, f"Subject '{subject}' not found.")

    def find(self, subject: str, number: int, deleted: bool = False) -> Version | None:
        if number == LATEST:
            return next(reversed(self.versions(subject, deleted)), None)
        found = self._subjects.get(subject, {}).get(number)
        return found if found and (deleted or not found.deleted) else None

    def require(self, subject: str, number: int, deleted: bool = False) -> Version:
        if found := self.find(subject, number, deleted):
            return found
        self.require_versions(subject, deleted)
        raise Refusal(Code.VERSION_NOT_FOUND, f"Version {number} not found in subject '{subject}'.")

    def uses(self, schema_id: int) -> list[Version]:
        """The versions that have this id, soft-deleted ones too."""
        return [version for _, version in sorted(self._uses.get(schema_id, {}).items())]

    def matches(self, schema: Schema, normalize: bool) -> Iterator[Version]:
        """The versions of any subject that hold this schema, soft-deleted ones too, lowest id first."""
        exact = fingerprint(schema, normalize=False)
        for schema_id in sorted(self._ids.get(fingerprint(schema, normalize=True), ())):
            uses = self.uses(schema_id)
            if uses and (normalize or fingerprint(uses[0], normalize=False) == exact):
                yield from uses

    def lookup(self, subject: str, schema: Schema, normalize: bool, deleted: bool = False) -> Version | None:
        """The subject's newest version that holds this schema."""
        own = (match for match in self.matches(schema, normalize) if match.subject == subject)
        visible = (match for match in own if deleted or not match.deleted)
        return max(visible, key=lambda match: (not match.deleted, match.version), default=None)

    def referrers(self, subject: str, numbers: set[int], deleted: bool = False) -> list[Version]:
        """The versions that refer to any of these versions of the subject."""
        return [
            version
            for versions in self._subjects.values()
            for version in versions.values()
            if deleted or not version.deleted
            if any(each.subject == subject and each.version in numbers for each in version.references or ())
        ]
