"""What a sandbox can and cannot reach. Every file and listener here is the test's own."""

import json
import socket
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import psutil
import pytest

from reservoir.errors import ReservoirError
from reservoir_deploy.sandbox import control, environment
from reservoir_deploy.sandbox.control_groups import ControlGroups
from reservoir_deploy.sandbox.environment import provision, specify
from reservoir_deploy.sandbox.model import Description
from reservoir_deploy.sandbox.places import HOME, Place, connect
from reservoir_deploy.sandbox.running import run_inside, spent_seconds
from reservoir_deploy.sandbox.runtimes import Mount, bubblewrap_command, docker_command
from reservoir_deploy.sandbox.software import Software
from reservoir_deploy.scaffold import init_project
from support import run_cli, unique

PLAIN = Description(name="plain", user="owner", tables=("orders",), cpu=2, memory=2**28)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = init_project(tmp_path_factory.mktemp("a project, with a comma"))
    provision(project, PLAIN)
    return project


def python(project, code, description=PLAIN, **options):
    command = ["python", "-c", code]
    with run_inside(
        project, description, command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
    ) as run:
        return run.process.communicate()[0].decode().strip()


def test_files_outside_are_out_of_reach(project, tmp_path):
    (tmp_path / "private.txt").write_text("private")
    (neighbour := Place(project.state, "neighbour").home).mkdir()
    paths = [tmp_path / "private.txt", project.root, project.root / "reservoir.toml", neighbour, __file__]
    paths = [str(path) for path in paths]
    paths += [f"/proc/1/root{path}" for path in paths]

    assert python(project, f"import os; print([path for path in {paths} if os.path.lexists(path)])") == "[]"


def test_a_project_that_lies_among_the_programs_is_hidden(tmp_path, monkeypatch):
    tmp_path.chmod(0o755)
    project = init_project(tmp_path / "project")
    (tmp_path / "program").touch()
    system = environment.system()
    monkeypatch.setattr(
        environment, "system", lambda: Software([*system.mounts, Mount("/opt/more", tmp_path)])
    )
    provision(project, PLAIN)

    seen = python(
        project, "import os; print(sorted(os.listdir('/opt/more')), os.listdir('/opt/more/project'))"
    )

    assert seen == "['program', 'project'] []"


def test_listeners_outside_are_out_of_reach(project):
    abstract = f"\0{unique('listener')}"
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.create_server(abstract, family=socket.AF_UNIX):
        targets = [(socket.AF_INET.value, tcp.getsockname()), (socket.AF_UNIX.value, abstract)]
        code = f"from socket import *\nfor kind, to in {targets}: print(socket(kind).connect_ex(to) == 0)"

        assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["True", "True"]
        assert python(project, code).split() == ["False", "False"]
    assert python(project, "import socket; print(socket.if_nameindex()[0][1])") == "lo"


def test_our_variables_and_processes_do_not_show(project, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", f"https://user:{(secret := unique('secret'))}@index.invalid/simple")
    code = (
        "import glob\nfor file in glob.glob('/proc/[0-9]*/environ') + glob.glob('/proc/[0-9]*/cmdline'):\n"
        "  try: print(open(file).read())\n  except OSError: pass\nprint(len(glob.glob('/proc/[0-9]*')))"
    )

    seen = python(project, code)

    assert "HOME=/home/sandbox" in seen
    assert secret not in seen
    assert seen.split()[-1] == "2"


def test_it_has_no_capabilities_is_not_root_outside_and_writes_only_where_it_should(project):
    mounts = [Mount(HOME, Place(project.state, "plain").home, writable=True)]
    code = """
import os, re, subprocess, reservoir
open('made', 'w').close()
print(*set(re.findall(r'Cap\\w+:\\s+(\\w+)', open('/proc/self/status').read())))
print(subprocess.run(['unshare', '--user', 'true'], capture_output=True).returncode != 0)
folders = ['/', '/usr', '/etc', '/dev', '/opt/packages', '/opt/environment', '/run/reservoir-gateway', '/tmp']
print([each for each in folders + reservoir.__path__ if os.access(each, os.W_OK)])
"""
    assert python(project, code, mounts=mounts).splitlines() == ["0" * 16, "True", "['/tmp']"]
    assert (mounts[0].source / "made").stat().st_uid != 0


@pytest.mark.parametrize("control_groups", [True, False])
def test_memory_is_limited_and_cpu_time_adds_up(project, control_groups, monkeypatch):
    if not control_groups:
        monkeypatch.setattr("reservoir_deploy.sandbox.control_groups._parents", dict)
    place = Place(project.state, "plain")
    before = spent_seconds(place)
    spin = "import time\nwhile time.process_time() < 0.3: pass\nprint(flush=True); input()"

    with run_inside(
        project, PLAIN, ["python", "-c", spin], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as run:
        run.process.stdout.readline()
        family = psutil.Process(run.process.pid).children(recursive=True)

    assert spent_seconds(place) >= before + 0.25
    assert not any(each.is_running() for each in family)
    assert control_groups or run.limits == {
        "cpu": "none",
        "memory": "each process",
        "processes": "resource limit",
    }
    assert python(project, "print(len(b'x' * 2**26))") == str(2**26)
    assert str(2**29) not in python(project, "print(len(b'x' * 2**29))")


def test_the_limits_that_are_reported_are_set_and_their_groups_are_removed():
    groups = ControlGroups(0.5, 2**28)
    written = {file.read_text().split()[0] for folder in groups.folders for file in _limit_files(folder)}
    groups.remove()

    assert {
        {"cpu": "50000", "memory": str(2**28), "processes": "1024"}[each] for each in groups.limited
    } <= written
    assert not any(folder.exists() for folder in groups.folders)


def _limit_files(folder):
    names = ("cpu.max", "cpu.cfs_quota_us", "memory.max", "memory.limit_in_bytes", "pids.max")
    return [folder / name for name in names if (folder / name).exists()]


def test_spark_runs_inside_when_it_is_asked_for(project):
    description = Description(name="sparks", user="owner", tables=("orders",), cpu=2, tools=("spark",))
    provision(project, description)
    code = "import pyspark; print('sum', pyspark.SparkContext('local[1]').range(4).sum())"

    assert "sum 6" in python(project, code, description)


def test_a_link_in_place_of_a_socket_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.create_server("real", family=socket.AF_UNIX):
        (tmp_path / "link").symlink_to(tmp_path / "real")

        connect(tmp_path / "real").close()
        assert connect(tmp_path / "link") is None


@pytest.mark.parametrize(
    ("installed", "cause"), [(False, "no `bwrap` on PATH"), (True, "bubblewrap fails here")]
)
def test_without_isolation_it_refuses_and_doctor_says_so(project, tmp_path, monkeypatch, installed, cause):
    if installed:
        monkeypatch.setattr("shutil.which", lambda name, **_: "/bin/false")
    else:
        monkeypatch.setenv("PATH", str(tmp_path))
        report = json.loads(run_cli(project.root, "doctor", "--json", check=False).stdout)
        assert cause in str(report)

    with pytest.raises(ReservoirError, match=f"never runs without isolation.*{cause}"):
        control.check_runnable(project, PLAIN)


def test_docker_gets_the_same_mounts_variables_and_limits_as_bubblewrap(project, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name, **_: f"/bin/{name}")
    spec = specify(project, PLAIN, ["echo", "--x"], [Mount(HOME, Path("/a,b"), writable=True)], {})
    docker, bubblewrap = docker_command(spec, "container", "image"), bubblewrap_command(spec)
    pairs = set(pairwise(docker))

    assert docker[-3:] == ["image", "echo", "--x"]
    assert {("--network", "none"), ("--cap-drop", "ALL"), ("--cpus", "2"), ("--memory", str(2**28))} <= pairs
    assert {("--env", f"{name}={value}") for name, value in spec.variables.items()} <= pairs
    assert ("--user", "0:0") not in pairs
    assert [each for each in docker if each.startswith("type=bind") and not each.endswith(",readonly")] == [
        f'type=bind,"source=/a,b",target={HOME}'
    ]
    assert docker.count("--mount") == bubblewrap.count("--bind") + bubblewrap.count("--ro-bind")
    assert docker.count("--tmpfs") == bubblewrap.count("--tmpfs")


@pytest.mark.parametrize(
    ("asked", "complaint"),
    [
        ({"cpu": 0}, "cores"),
        ({"cpu": float("nan")}, "cores"),
        ({"memory": 2**20}, "memory"),
        ({"tools": ("r",)}, "r-cran-irkernel"),
        ({"tools": ("spark",)}, "Java|extra `spark`"),
        *(
            ({"packages": (each,)}, "does not name a package")
            for each in ("./x", "-e x", "x @ file:///x", "x.whl", "x\n")
        ),
    ],
)
def test_what_cannot_be_provided_is_refused_with_a_remedy(project, tmp_path, monkeypatch, asked, complaint):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)

    with pytest.raises(ReservoirError, match=complaint):
        control.check_runnable(project, Description(name="x", user="owner", tables=("t",), **asked))
