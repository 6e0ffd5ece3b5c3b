"""The connectors of a project: the files in `connectors/`."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from reservoir.durable import replace_file
from reservoir.errors import ReservoirError, suggestion
from reservoir.project import Project
from reservoir_connectors.configs import SUFFIXES, Config, read_config, read_keys


@dataclass(frozen=True)
class Listing:
    name: str
    path: Path
    config: Config | None  # None if it cannot run
    problem: str | None = None  # why not

    def valid_config(self) -> Config:
        if self.config is None:
            raise ReservoirError(self.problem)
        return self.config


class Catalog:
    def __init__(self, project: Project) -> None:
        self._folder = project.root / "connectors"
        self._parsed: dict[Path, tuple[bytes, Listing]] = {}

    def listings(self) -> dict[str, Listing]:
        """The connectors as they are now, by name. Cheap to repeat: only a changed file is parsed."""
        named = defaultdict(list)
        for path in sorted(self._folder.glob("[!.]*")):
            if path.suffix in SUFFIXES and path.is_file():
                listing = self._listing(path)
                named[listing.name].append(listing)
        return {name: _sole(rivals) for name, rivals in named.items()}

    def find(self, name: str) -> Listing:
        listings = self.listings()
        if name not in listings:
            hint = suggestion(name, listings) or " `reservoir connect list` shows those that there are."
            raise ReservoirError(f"There is no connector named {name}.{hint}")
        return listings[name]

    def add(self, path: Path) -> Listing:
        """Copy a valid config into `connectors/`. Adding the same one again changes nothing."""
        config = read_config(path)
        present = self.listings().get(config.name)
        if present and present.config == config:
            return present
        target = present.path if present else self._folder / f"{config.name}{path.suffix}"
        if target.exists():
            raise ReservoirError(
                f"Cannot add connector {config.name}: {target} exists, with other settings. "
                "Edit that file, or give the new connector another name."
            )
        self._folder.mkdir(exist_ok=True)
        replace_file(target, path.read_bytes())
        return Listing(config.name, target, config)

    def _listing(self, path: Path) -> Listing:
        try:
            content = path.read_bytes()
        except OSError:
            return _parse(path)
        if path not in self._parsed or self._parsed[path][0] != content:
            self._parsed[path] = content, _parse(path)
        return self._parsed[path][1]


def _parse(path: Path) -> Listing:
    try:
        config = read_config(path)
    except ReservoirError as error:
        return Listing(_name_of_broken(path), path, None, str(error))
    return Listing(config.name, path, config)


def _name_of_broken(path: Path) -> str:
    try:
        return read_keys(path)["name"].strip() or path.stem
    except ReservoirError:
        return path.stem


def _sole(rivals: list[Listing]) -> Listing:
    """Two connectors of one name would share positions, so neither runs."""
    first = rivals[0]
    if len(rivals) == 1:
        return first
    problem = f"{first.path} and {rivals[1].path} both define connector {first.name}. Rename or remove one."
    return Listing(first.name, first.path, None, problem)
