"""Create a project's folders and settings."""

import re
import secrets
from pathlib import Path

from reservoir.project import SETTINGS_FILE, Project, at_home, open_project

FOLDERS = ("connectors", "views", "vault", "flows", "jobs")

_SETTINGS = """\
[project]
name = "{name}"  # prefixes this project's consumer groups, transactional ids and internal topics

# With no [kafka] section, `reservoir up` starts a local broker. To use a cluster of your own:
# [kafka]
# bootstrap_servers = "broker:9092"
# [registry]
# url = "http://registry:8081"

# [persist]
# topics = ["shop.*"]  # default: every topic of the local broker, and none of an outside cluster
# commit_interval = "30s"

# [tables.orders]
# topic = "shop.orders"
# event_time = "ordered_at"  # default: the Kafka record's timestamp
# partition = "month"  # or "day" or "hour", in UTC
"""


def init_project(folder: Path) -> Project:
    """Create whatever part of a project is missing in `folder`. What is there already is kept."""
    root = at_home(folder).resolve()
    for name in FOLDERS:
        (root / name).mkdir(parents=True, exist_ok=True)
    if not (root / SETTINGS_FILE).exists():
        (root / SETTINGS_FILE).write_text(_SETTINGS.format(name=_new_name(root)))
    _ignore_data(root / ".gitignore")
    return open_project(root)


def _new_name(root: Path) -> str:
    stem = "-".join(re.findall(r"[a-z0-9]+", root.name.lower()))[:40] or "project"
    return f"{stem}-{secrets.token_hex(2)}"


def _ignore_data(gitignore: Path) -> None:
    rules = gitignore.read_bytes() if gitignore.exists() else b""
    if not any(line.strip(b"/ ") == b"data" for line in rules.splitlines()):
        with gitignore.open("ab") as file:
            file.write(b"/data/\n" if rules.endswith(b"\n") or not rules else b"\n/data/\n")
