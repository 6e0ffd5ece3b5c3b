"""The Python packages that a sandbox asks for. Only wheels are taken, since unpacking one runs no code."""

import configparser
import os
import re
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

import platformdirs
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from reservoir.durable import replace_file
from reservoir.errors import ReservoirError
from reservoir_deploy.sandbox.places import Place

MOST = 200
PATIENCE = 1800  # seconds
SITE_PACKAGES = Path(sysconfig.get_path("purelib"))
_ARCHIVE = re.compile(r"\.(whl|zip|tar|tgz|tbz|txz|tlz|gz|bz2|xz|lz|lzma|zst)$", re.I)


def package_name(requirement: str) -> str:
    """Refuses all but a name with optional extras and versions: a path or URL would be read from outside."""
    try:
        parsed = Requirement(requirement)
        if requirement.isprintable() and not (parsed.url or parsed.marker or _ARCHIVE.search(parsed.name)):
            return canonicalize_name(parsed.name)
    except InvalidRequirement:
        pass
    raise ReservoirError(
        f"{requirement!r} does not name a package. Give a name with an optional version, such as "
        "scikit-learn or 'polars>=1.2'. Paths and URLs are not taken."
    )


def check_packages(requirements: Sequence[str]) -> None:
    if len(requirements) > MOST:
        raise ReservoirError(f"A sandbox asks for up to {MOST} packages, not {len(requirements)}.")
    for requirement in requirements:
        package_name(requirement)


def install(place: Place, requirements: Sequence[str]) -> None:
    """Make `place.packages` hold what these need beyond Reservoir's own. Pins move only if they must."""
    check_packages(requirements)
    ours = _pins_of(SITE_PACKAGES)
    heading = "".join(f"# {requirement}\n" for requirement in requirements)
    lock = place.pins.read_text() if place.pins.exists() else ""
    if "".join(re.findall(r"(?m)^# .*\n", lock)) != heading:
        lock = heading + _resolve(place, requirements, ours | _pins_in(lock))
    needed = {name: version for name, version in _pins_in(lock).items() if ours.get(name) != version}
    place.packages.mkdir(exist_ok=True)
    if needed != _pins_of(place.packages):
        options = ["--target", str(place.packages), "--compile-bytecode", "--allow-empty-requirements"]
        _uv(place, ["sync", *options], _lines(needed).splitlines())
    replace_file(place.pins, lock.encode())


def _resolve(place: Place, requirements: Sequence[str], preferred: dict[str, str]) -> str:
    # In an index, our own name may be anybody's.
    requirements = [each for each in requirements if package_name(each) != "reservoir-platform"]
    draft = place.folder / "draft.lock"
    draft.write_text(_lines(preferred))  # uv keeps the versions that it finds in its output
    try:
        _uv(place, ["compile", "--output-file", str(draft), "--no-header", "--no-annotate"], requirements)
        return _lines(_pins_in(draft.read_text()))
    finally:
        draft.unlink()


def _pins_of(folder: Path) -> dict[str, str]:
    """By the folders' names, since reading each one's metadata is slow."""
    named = (each.stem.partition("-") for each in folder.glob("*.dist-info"))
    return {canonicalize_name(name): version for name, _, version in named}


def _pins_in(lock: str) -> dict[str, str]:
    return dict(re.findall(r"(?m)^([\w.-]+)==(\S+)", lock))


def _lines(pins: dict[str, str]) -> str:
    return "".join(f"{name}=={version}\n" for name, version in sorted(pins.items()))


def _uv(place: Place, arguments: list[str], requirements: Sequence[str]) -> None:
    cache = platformdirs.user_cache_path("reservoir") / "packages"
    options = ["--only-binary", ":all:", "--python", sys.executable, "--cache-dir", str(cache), "--quiet"]
    pip = _pip_settings()
    options += ["--no-index"] if pip.get("no-index", "").lower() in ("1", "true", "yes", "on") else []
    try:
        done = subprocess.run(
            [find_uv_bin(), "pip", *arguments, *options, "--color", "never", "-"],
            input="\n".join(requirements),
            env={**_for_uv(pip), **os.environ, "UV_LINK_MODE": "hardlink", "UV_NO_WRAP": "1"},
            cwd=place.folder,
            umask=0o022,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise ReservoirError(f"Installing took over {PATIENCE} s. Check the package index.") from None
    if done.returncode:
        cause = re.sub(r"[a-z]+://\S+", "the index", " ".join(re.findall(r"[ -~]+", done.stderr)))
        raise ReservoirError(
            f"Could not install {', '.join(requirements)}: {' '.join(cause.split())[:1000].rstrip('.')}. "
            "Choose packages that have wheels. `reservoir sandbox uninstall` takes one off the list."
        )


def _pip_settings() -> dict[str, str]:
    """uv reads neither pip's files nor its variables, which is where most machines name their index."""
    parser = configparser.RawConfigParser()
    home = Path.home()
    files = [Path("/etc/pip.conf"), home / ".pip/pip.conf", platformdirs.user_config_path("pip") / "pip.conf"]
    parser.read([*files, Path(sys.prefix, "pip.conf"), os.environ.get("PIP_CONFIG_FILE", os.devnull)])
    pip = {
        key: value for name in ("global", "install") if name in parser for key, value in parser[name].items()
    }
    pip |= {key[4:]: value for key, value in os.environ.items() if key.startswith("PIP_")}
    return {key.lower().replace("_", "-"): value for key, value in pip.items()}


def _for_uv(pip: dict[str, str]) -> dict[str, str]:
    """As variables, since an index's URL may hold a password."""
    links = [link for link in pip.get("find-links", "").split() if "://" in link or Path(link).exists()]
    settings = {
        "UV_INDEX_URL": pip.get("index-url"),
        "UV_EXTRA_INDEX_URL": pip.get("extra-index-url"),
        "UV_FIND_LINKS": ",".join(links),
        "UV_INSECURE_HOST": pip.get("trusted-host"),
        "SSL_CERT_FILE": pip.get("cert"),
    }
    return {name: value for name, value in settings.items() if value}
