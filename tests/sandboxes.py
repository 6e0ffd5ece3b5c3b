"""Projects with real sandboxes. None outlives its block."""

import subprocess
import zipfile
from contextlib import contextmanager

from jobs_support import fill
from reservoir.access.principal import OWNER
from reservoir.access.terms import Terms
from reservoir.access.users import add_user
from reservoir_deploy.sandbox.model import Description
from reservoir_deploy.sandbox.requests import approve, request_sandbox
from reservoir_deploy.scaffold import init_project
from reservoir_deploy.stack import stop
from support import cli_command

ORDERS = {"id": [1, 2, 3, 4], "region": ["north", "south", "north", "east"], "card": ["11", "22", "33", "44"]}


@contextmanager
def sandbox_project(folder):
    """Has the tables `orders` and `wages`, and the users ada, bob and eve, whose tokens are `.tokens`."""
    project = init_project(folder)
    fill(project, "orders", **ORDERS)
    fill(project, "wages", amount=[1000])
    project.tokens = {name: add_user(project, OWNER, name) for name in ("ada", "bob", "eve")}
    try:
        yield project
    finally:
        stop(project)


def approved(project, name, terms=None, **asked):
    """Ada's running sandbox on `orders`."""
    usual = {"user": "ada", "tables": ("orders",), "cpu": 2, "duration": 3600}
    description = Description(name=name, **{**usual, **asked})
    request_sandbox(project, OWNER, description)
    approve(project, OWNER, name, dict.fromkeys(description.tables, terms or Terms()))
    return description


def inside(project, name, *command, input="", check=True):
    """`reservoir sandbox exec`."""
    line = cli_command(project.root, "sandbox", "exec", name, "--", *command)
    done = subprocess.run(line, input=input, capture_output=True, text=True, check=False)
    assert not (check and done.returncode), (
        f"{command} exited with {done.returncode}: {done.stdout}{done.stderr}"
    )
    return done


def write_wheel(folder, name, version, files, requires=()):
    """A package for `PIP_FIND_LINKS`. Names in `files` may begin with `{info}`."""
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    files = {
        **{path.format(info=info): text for path, text in files.items()},
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
