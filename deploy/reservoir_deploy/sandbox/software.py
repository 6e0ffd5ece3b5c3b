"""The parts of this machine that a sandbox may see: the system's programs, Python, R and Spark."""

import json
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from reservoir.errors import ReservoirError
from reservoir.java import find_java
from reservoir_deploy.sandbox.model import Tool
from reservoir_deploy.sandbox.packages import SITE_PACKAGES
from reservoir_deploy.sandbox.places import ENVIRONMENT, HOME, LIBRARIES, OURS, PYTHON
from reservoir_deploy.sandbox.runtimes import Mount

INTERPRETER = Path(getattr(sys, "_base_executable", sys.executable)).resolve()  # not a copy in a venv
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64")
_SYSTEM_SETTINGS = (
    "alternatives",
    "fonts",
    "ld.so.cache",
    "mime.types",
    "os-release",
    "protocols",
    "services",
)
_NOT_PROGRAMS = ("/usr/etc", "/usr/local/etc", "/usr/src", "/usr/local/src")
_OUR_PACKAGES = ("connectors", "console", "datavault", "deploy", "imp", "planner")


@dataclass(frozen=True)
class Software:
    mounts: list[Mount]
    variables: dict[str, str] = field(default_factory=dict)
    programs: dict[str, Path] = field(default_factory=dict)  # to be put on PATH
    files: dict[str, str] = field(default_factory=dict)  # within the environment


def system() -> Software:
    shown = _as_they_are(*map(Path, _SYSTEM), *(Path("/etc", name) for name in _SYSTEM_SETTINGS))
    return Software([*shown, *(Mount(path) for path in _NOT_PROGRAMS if Path(path).is_dir())])


def python() -> Software:
    """Our packages are bound one by one: in an editable install, anything may lie beside them."""
    mounts = [*_installation(INTERPRETER.parents[1]), Mount(LIBRARIES, SITE_PACKAGES)]
    if (unused := Path(sysconfig.get_path("stdlib"), "site-packages")).is_dir():
        mounts.append(Mount(str(unused.resolve())))
    for name in ("reservoir", *(f"reservoir_{part}" for part in _OUR_PACKAGES)):
        if (found := find_spec(name)) and found.origin:
            mounts.append(Mount(f"{OURS}/{name}", Path(found.origin).parent))
    mounts.append(Mount("/opt/platform/jupyter", Path(sysconfig.get_path("data"), "share", "jupyter")))
    return Software(mounts, programs=dict.fromkeys(("python", "python3"), INTERPRETER))


def r() -> Software:
    question = 'cat(R.home(), system.file(package = "IRkernel"), sep = "\\n")'
    answer = []
    if script := shutil.which("Rscript"):
        asked = subprocess.run(
            [script, "--vanilla", "-e", question], capture_output=True, text=True, check=False
        )
        answer = asked.stdout.split("\n")
    if len(answer) < 2 or not answer[1]:
        raise ReservoirError(
            "A sandbox takes R from this machine, which has no `Rscript` with IRkernel on PATH. Install Debian's "
            "r-cran-irkernel or conda-forge's r-irkernel, or ask for the sandbox without R."
        )
    home, library = Path(answer[0]), Path(answer[1]).parent
    conda = _installation(home.parents[1]) if (home.parents[1] / "conda-meta").is_dir() else []
    kernel = {
        "argv": [f"{ENVIRONMENT}/bin/R", "--slave", "-e", "IRkernel::main()", "--args", "{connection_file}"],
        "display_name": "R",
        "language": "R",
    }
    return Software(
        [*conda, *_as_they_are(home, library, Path("/etc/R"))],
        {"R_LIBS": str(library), "R_LIBS_USER": f"{HOME}/.R"},
        {name: home / "bin" / name for name in ("R", "Rscript")},
        {"share/jupyter/kernels/ir/kernel.json": json.dumps(kernel)},
    )


def spark() -> Software:
    if not (SITE_PACKAGES / "pyspark").is_dir():
        raise ReservoirError(
            "A sandbox takes Spark from Reservoir's own packages, which lack it. Install Reservoir with the "
            "extra `spark`, or ask for the sandbox without Spark."
        )
    home = Path(find_java("Spark").path).resolve().parents[1]
    settings = Path("/etc").glob("java*")
    return Software(
        _as_they_are(*(home / part for part in ("bin", "conf", "lib", "release")), *settings),
        {
            "JAVA_HOME": str(home),
            "SPARK_HOME": f"{LIBRARIES}/pyspark",
            "SPARK_LOCAL_IP": "127.0.0.1",
            "PYSPARK_PYTHON": PYTHON,
        },
        {
            name: Path(LIBRARIES, "pyspark", "bin", name)
            for name in ("pyspark", "spark-shell", "spark-submit")
        },
    )


TOOLS: dict[Tool, Callable[[], Software]] = {"r": r, "spark": spark}


def _installation(prefix: Path) -> list[Mount]:
    """Without `etc` and the files at its top, where package managers keep passwords."""
    return _as_they_are(*(prefix / part for part in ("bin", "include", "lib", "lib64", "share/zoneinfo")))


def _as_they_are(*paths: Path) -> list[Mount]:
    """Those under /usr come with it."""
    return [
        Mount(str(path), path.resolve())
        for path in paths
        if path.exists() and Path("/usr") not in path.parents
    ]
