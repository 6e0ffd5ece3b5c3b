"""Helpers for every area's tests."""

import os
import secrets
import shutil
import subprocess
import sys
import time

import platformdirs
import pytest

from reservoir_deploy.ports import free_port

__all__ = ["cli_command", "free_port", "missing", "run_cli", "unique", "wait_until"]

FREE_PORTS = {
    f"RESERVOIR_STACK_{name}_PORT": "0" for name in ("KAFKA", "REGISTRY", "CONNECT", "CONSOLE", "SQL")
}


def cli_command(project_root, *args):
    return [sys.executable, "-m", "reservoir_console", "--project", str(project_root), *map(str, args)]


def run_cli(project_root, *args, check=True, env=None):
    """Run `reservoir ARGS` on a project. `env` is added to this process's environment."""
    done = subprocess.run(
        cli_command(project_root, *args),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        check=False,
    )
    if check and done.returncode:
        pytest.fail(f"reservoir {args} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done


def wait_until(condition, timeout=60):
    """Return the first true value of `condition()`, or fail the test."""
    began = asked = time.monotonic()
    while not (value := condition()):
        if (now := time.monotonic()) > began + timeout:
            pytest.fail(f"Still {value!r} after {timeout} s: {condition}")
        # A long wait on a costly condition must leave the cores to what it waits for.
        time.sleep(max(0.05, min(2 * (now - asked), (now - began) / 4, 1)))
        asked = time.monotonic()
    return value


def unique(prefix):
    """A name that is fit for a topic, a table or a project."""
    return f"{prefix}_{secrets.token_hex(4)}"


def program_of(package, name):
    """From the environment that `.ci/run` makes for `package`, or else from PATH."""
    folders = [platformdirs.user_cache_path("reservoir-ci") / package / "bin", *os.get_exec_path()]
    return shutil.which(name, path=os.pathsep.join(map(str, folders))) or missing(f"`{name}` of {package}")


def missing(server_name):
    """Skip a test whose server or data is not on this machine. In CI nothing may be missing."""
    if os.environ.get("CI"):
        pytest.fail(f"{server_name} is missing, and CI skips nothing")
    pytest.skip(f"{server_name} is missing")
