"""What a backup does with each part of a project. Whatever a role keeps in `data/` must be named here."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from reservoir.project import SETTINGS_FILE
from reservoir_deploy.scaffold import FOLDERS

PROJECT_FILES = (SETTINGS_FILE, ".gitignore", "*.py", *FOLDERS, "domains")

# These paths are within `data/`.
COPIED = (
    "secrets.json",
    "mask.key",
    "audit",
    "traces",
    "untraced",
    "promoted",
    "flows",
    "purges",
    "sandboxes",
    "connect/host",
    "connect/import",
    "connect/slots",
    "connect/*.json",
    "connect/*.wish",
    "connect/*.paused",
    "marketplace/folders.json",
)
DATABASES = ("marketplace/entries.db", "marketplace/meaning.db")  # copied through SQLite, as of one moment
EXPORTED = ("state.db", "kafka")  # their content is saved in a form that fits another database or broker
LEFT_OUT = {
    "lake": "the lake itself",
    "logs": "of no use to a restored project",
    "replaced": "what an earlier restore has set aside",
    **dict.fromkeys(("format", "store.receipt"), "written anew"),
    **dict.fromkeys(
        (
            *("run", "spill", "trimming", "jobs/locks", "jobs/resources", "restore", "restoring"),
            *("*.lock", "connect/*.lock", "connect/scratch", "sandboxes/*/sockets", "sandboxes/*/gateway-*"),
            *("marketplace/*.lock", "marketplace/pauses", "marketplace/profiling", "marketplace/parcels"),
            *("marketplace/model-unavailable", "*.db-*", "marketplace/*.db-*", ".*", "connect/.*"),
        ),
        "of use only to running processes",
    ),
    **dict.fromkeys(("cache", "jobs/staged"), "copies of the lake's files"),
    "faust": "rebuilt from the changelog topics",
    **dict.fromkeys(
        ("marketplace/index*", "marketplace/vectors", "marketplace/profiles"),
        "rebuilt from the entries and the lake",
    ),
    **dict.fromkeys(
        (
            *("sandboxes/*/environment", "sandboxes/*/packages"),
            *("sandboxes/*/frozen/*/environment", "sandboxes/*/frozen/*/packages"),
        ),
        "installed again, at the pinned versions",
    ),
}
MIXED = ("connect", "marketplace", "jobs")  # each thing in these is named by itself
WHOLE = ("sandboxes", "marketplace")  # a restore swaps these, and lays the others over what is there


def is_left_out(path: PurePosixPath) -> bool:
    return any(_matches(path, pattern) for pattern in LEFT_OUT)


def is_saved(path: PurePosixPath) -> bool:
    """Whether a backup holds this path of `data/` as it is, or what lies in it."""
    lineage = [path, *path.parents[:-1]]
    named = any(_matches(each, pattern) for each in lineage for pattern in (*COPIED, *DATABASES))
    return named and not any(map(is_left_out, lineage))


def may_be_link(path: PurePosixPath) -> bool:
    """Only what lies in a sandbox's own folders. Anywhere else, a role would follow it."""
    return path.parts[0] == "sandboxes" and len(path.parts) > 3


def is_known(path: PurePosixPath) -> bool:
    return str(path) in (*EXPORTED, *MIXED) or is_saved(path) or is_left_out(path)


def parts_of(data: Path) -> Iterator[PurePosixPath]:
    """What `data/` holds, at the depth at which it is named here."""
    for top in sorted(data.iterdir()):
        for part in sorted(top.iterdir()) if top.name in MIXED else [top]:
            yield PurePosixPath(part.relative_to(data))


def _matches(path: PurePosixPath, pattern: str) -> bool:
    wanted = pattern.split("/")
    return len(wanted) == len(path.parts) and all(map(fnmatchcase, path.parts, wanted))
