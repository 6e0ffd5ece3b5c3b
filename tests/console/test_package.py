"""What is built holds the product, all of it, and says what it needs. `make packages` installs and runs it."""

import ast
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from importlib.metadata import PathDistribution, packages_distributions
from pathlib import Path

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = [ROOT / path for path in PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]]
STRAYS = ["shop/data/secrets.json", ".env", "deploy/.env", "reservoir/reservoir/__pycache__/state.pyc"]
NEWER_STANDARD_LIBRARY = {"compression"}


@pytest.fixture(scope="module")
def tracked():
    listed = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, capture_output=True, text=True, check=True)
    return [ROOT / name for name in listed.stdout.split("\0") if (ROOT / name).is_file()]


@pytest.fixture(scope="module")
def sdist(tracked, tmp_path_factory):
    """The unpacked sdist of a clone in which someone has worked."""
    clone, built = tmp_path_factory.mktemp("clone"), tmp_path_factory.mktemp("sdist")
    for name in [*(path.relative_to(ROOT) for path in tracked), *STRAYS]:
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        (clone / name).touch() if name in STRAYS else shutil.copyfile(ROOT / name, clone / name)
    [path] = SdistBuilder(str(clone)).build(directory=str(built))
    with tarfile.open(path) as archive:
        archive.extractall(built, filter="data")
    return Path(path.removesuffix(".tar.gz"))


@pytest.fixture(scope="module")
def wheel(sdist, tmp_path_factory):
    [path] = WheelBuilder(str(sdist)).build(directory=str(tmp_path_factory.mktemp("wheel")))
    with zipfile.ZipFile(path) as archive:
        yield archive


@pytest.fixture(scope="module")
def distribution(wheel):
    [folder] = [each for each in zipfile.Path(wheel).iterdir() if each.name.endswith(".dist-info")]
    return PathDistribution(folder)


def test_the_wheel_holds_the_packages_tracked_files_and_no_others(wheel, tracked):
    packages = {path.parent for path in tracked if path.relative_to(ROOT).match("*/reservoir*/__init__.py")}
    packages = {package for package in packages if package.parents[1] == ROOT}
    expected = {
        str(path.relative_to(package.parent))
        for package in packages
        for path in tracked
        if package in path.parents
    }

    assert packages == set(PACKAGES)
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in wheel.namelist())


def test_the_sdist_takes_nothing_that_was_left_in_the_clone(sdist):
    assert [name for name in STRAYS if (sdist / name).exists()] == []


def test_every_entry_point_names_a_module_of_the_wheel(wheel, distribution):
    named = {point.module for point in distribution.entry_points}
    held = {name.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for name in wheel.namelist()}

    assert "reservoir_console.cli" in named
    assert named <= held


def imports(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_import_is_of_a_dependency_or_an_extra_for_users(wheel, distribution):
    required = [Requirement(line) for line in distribution.requires]
    declared = {canonicalize_name(each.name) for each in required if '"dev"' not in str(each.marker)}
    imported = {
        module for name in wheel.namelist() if name.endswith(".py") for module in imports(wheel.read(name))
    }
    foreign = imported - sys.stdlib_module_names - NEWER_STANDARD_LIBRARY - {path.name for path in PACKAGES}
    providers = packages_distributions()

    assert "pyarrow" in foreign
    assert {name for name in foreign if not declared & set(map(canonicalize_name, providers[name]))} == set()


def test_every_dependency_is_pinned_as_in_the_constraints(distribution):
    lines = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if line[:1].isalnum()]

    def pins(requirements):
        return {
            (canonicalize_name(each.name), str(each.specifier)) for each in map(Requirement, requirements)
        }

    assert pins(distribution.requires) - pins(lines) == set()
