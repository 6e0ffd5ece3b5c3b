import contextlib
import os
from pathlib import Path

import psutil
import pytest

import stack_roles
from reservoir_deploy import stack
from reservoir_deploy.scaffold import init_project
from support import unique


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A new project that knows the roles in `stack_roles`, and prefers no port."""
    plugin = tmp_path / "site" / "stack_roles-1.dist-info"
    plugin.mkdir(parents=True)
    (plugin / "METADATA").write_text("Name: stack-roles\nVersion: 1\n")
    points = "".join(f"{name} = stack_roles:{name}\n" for name in stack_roles.NAMES)
    (plugin / "entry_points.txt").write_text(f"[reservoir.roles]\n{points}")
    monkeypatch.syspath_prepend(plugin.parent)
    monkeypatch.setenv("PYTHONPATH", f"{plugin.parent}{os.pathsep}{Path(stack_roles.__file__).parent}")
    for service in ("KAFKA", "REGISTRY", "CONSOLE"):
        monkeypatch.setenv(f"RESERVOIR_STACK_{service}_PORT", "0")
    made = init_project(tmp_path / "größe, it's")
    yield made
    if made.root.exists():
        stack.stop(made)


@pytest.fixture
def processes(monkeypatch):
    """Lists the living processes that this test started, at any depth, whoever their parent now is."""
    mark = unique("test")
    monkeypatch.setenv("STARTED_BY_TEST", mark)

    def living():
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("STARTED_BY_TEST") == mark and process.pid != os.getpid():
                    found.append(process)
        return found

    return living
