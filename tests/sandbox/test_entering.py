"""The shell, SSH and the notebook, for those who may and those who may not."""

import fcntl
import json
import os
import pty
import random
import struct
import subprocess
import sys
import termios
from itertools import pairwise
from urllib.parse import urlsplit

import httpx2
import pytest
from benchmarks.notebooks import kernel
from websockets.exceptions import ConnectionClosed

from browsing import chromium
from reservoir.access.credentials import cookie_name
from reservoir.access.principal import OWNER
from reservoir.access.users import add_user, remove_user
from reservoir.project import open_project
from reservoir_deploy.sandbox import control
from reservoir_deploy.sandbox.frames import Channel, Kind, frame
from reservoir_deploy.sandbox.requests import share
from reservoir_deploy.stack import running
from sandboxes import approved, inside, sandbox_project
from support import cli_command, run_cli

# Stands where JupyterLab does, tells what it was sent, and asks for what it must not get.
IMPOSTOR = """
import http.server, os, socketserver
class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Set-Cookie", "planted=1")
        self.send_header("Access-Control-Allow-Origin", "*")
        self.end_headers()
        self.wfile.write(f"{self.path}\\n{self.headers}".encode())
    def log_message(self, *_): pass
os.chdir("/run/sandbox")
os.rename("notebook.sock", "aside")
server = socketserver.ThreadingUnixStreamServer("notebook.sock", Echo)
import threading; threading.Thread(target=server.serve_forever, daemon=True).start()
print(flush=True)
input()
os.rename("aside", "notebook.sock")
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with sandbox_project(tmp_path_factory.mktemp("100% a project")) as project:
        with (project.root / "reservoir.toml").open("a") as settings:
            settings.write("\n[stack]\nconsole_port = 0\n")
        approved(project, "lab", collaborators=("bob",))
        with running(open_project(project.root), only=["console"]):
            project.console = f"http://{project.address('console')}"
            project.link = control.notebook_link(project, OWNER, "lab")
            yield project


def get(url, token=None, **headers):
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    return httpx2.get(url, headers=headers, timeout=120, trust_env=False)


def colleague(project, token, folder, *arguments):
    """The command line of somebody who has a token and no project."""
    variables = {**os.environ, "RESERVOIR_CONSOLE_URL": project.console, "RESERVOIR_TOKEN": token}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-m", "reservoir_console", "sandbox", *arguments]
    return subprocess.Popen(command, cwd=folder, env=variables, **pipes)


def test_frames_survive_any_chunking():
    print("seed", seed := random.randrange(2**32))
    chance = random.Random(seed)
    sent = [(chance.choice(list(Kind)), chance.randbytes(chance.choice([0, 1, 300]))) for _ in range(200)]
    stream = b"".join(frame(*each) for each in sent)
    cuts = [0, *sorted(chance.sample(range(1, len(stream)), 300)), len(stream)]
    chunks = (stream[start:end] for start, end in pairwise(cuts))

    assert list(Channel(print, lambda: next(chunks, b"")).frames()) == sent


def test_exec_passes_streams_and_the_exit_status(project):
    text = "größe\n" * 300_000
    done = inside(project, "lab", "sh", "-c", "cat; echo oh >&2; sleep 600 & exit 7", input=text, check=False)

    assert (done.returncode, done.stdout == text, done.stderr) == (7, True, "oh\n")
    assert inside(project, "lab", "no-such-program", check=False).returncode == 127
    assert inside(project, "lab", "sh", "-c", "kill -9 $$", check=False).returncode == 137


def test_exec_gives_a_terminal_to_a_terminal(project):
    ours, its = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 31, 97, 0, 0))
    os.write(ours, b"stty size </dev/tty; exit 3\n")

    status = subprocess.call(
        cli_command(project.root, "sandbox", "exec", "lab"), stdin=its, stdout=its, stderr=its
    )

    shown = b""
    assert status == 3
    while b"31 97" not in shown:
        shown += os.read(ours, 4096)
    assert termios.tcgetattr(its)[3] & termios.ECHO
    os.close(ours), os.close(its)


def test_ssh_and_git_reach_the_shared_repository(project, tmp_path):
    (config := tmp_path / "config").write_text(run_cli(project.root, "sandbox", "ssh-config", "lab").stdout)
    ssh = ["ssh", "-F", str(config), "-o", "BatchMode=yes"]
    work = (
        "tty && echo 1 > model.py && git add model.py && git commit -qm Begin && git push -q && which python"
    )

    done = subprocess.run(
        [*ssh, "-tt", "lab.sandbox", work], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    clone = ["git", "clone", "-q", "lab.sandbox:/srv/shared.git", tmp_path / "clone"]
    subprocess.run(clone, env={**os.environ, "GIT_SSH_COMMAND": " ".join(ssh)}, check=True)

    assert (done.returncode, done.stdout.split()[-1:]) == (0, ["/opt/environment/bin/python"]), done
    assert (tmp_path / "clone" / "model.py").read_text() == "1\n"


def test_a_member_needs_only_a_token_and_others_are_refused(project, tmp_path):
    member = colleague(
        project, project.tokens["bob"], tmp_path, "exec", "lab", "--", "sh", "-c", "cat; exit 4"
    )
    stranger = colleague(project, project.tokens["eve"], tmp_path, "exec", "lab", "--", "echo", "in")
    output, complaint = stranger.communicate()

    assert (member.communicate(b"\0\xff" * 200_000), member.returncode) == ((b"\0\xff" * 200_000, b""), 4)
    assert (output, b"There is no sandbox named lab" in complaint) == (b"", True)
    assert get(f"{project.console}/api/sandboxes/lab/notebook", project.tokens["eve"]).status_code == 404
    tokens = (None, "wrong", project.tokens["eve"], project.tokens["bob"])
    assert [get(project.link, token).status_code for token in tokens] == [401, 401, 403, 200]


def test_removing_a_member_or_a_user_ends_what_they_have_open(project, tmp_path):
    tokens = {name: add_user(project, OWNER, name) for name in ("cy", "di")}
    share(project, OWNER, "lab", ["cy", "di"], [])
    shell = colleague(project, tokens["di"], tmp_path, "exec", "lab", "--", "sh", "-c", "echo in; sleep 600")
    with pytest.raises(ConnectionClosed), kernel(project.link, tokens["cy"]) as run:
        assert run("print(1)") == "1\n"
        share(project, OWNER, "lab", [], ["cy"])
        run("open('too-late', 'w')")
    assert shell.stdout.readline() == b"in\n"

    remove_user(project, OWNER, "di")

    assert b"ended before the command did" in shell.communicate()[1]
    assert [get(project.link, tokens[name]).status_code for name in ("cy", "di")] == [403, 401]
    assert not (control.home(project, "lab") / "too-late").exists()


def test_no_credential_goes_in_and_no_cookie_comes_out(project):
    token = project.tokens["ada"]
    session = get(f"{project.console}/?token={token}").cookies[cookie_name(project)]
    cookie = f"{cookie_name(project)}={session}"
    assert get(project.link, Cookie=cookie).status_code == 200
    command = cli_command(project.root, "sandbox", "exec", "lab", "--", "python", "-c", IMPOSTOR)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as impostor:
        impostor.stdout.readline()
        try:
            answer = get(
                f"{project.link}?a=%20&token={token}", token, Cookie=cookie, Referer=f"/?token={token}"
            )
        finally:
            impostor.communicate(b"\n")

    assert answer.text.startswith("/lab?a=%20\n")
    assert token not in answer.text
    assert session not in answer.text
    assert {"set-cookie", "access-control-allow-origin"}.isdisjoint(answer.headers)
    assert get(project.link, Cookie=cookie, Origin=project.console).status_code == 401
    assert get(project.link, token, **{"Service-Worker": "script"}).status_code == 403


def test_the_printed_link_opens_jupyterlab_which_runs_a_cell_and_asks_no_other_host(project):
    link = json.loads(run_cli(project.root, "sandbox", "open", "lab", "--json").stdout)["url"]
    asked = set()
    with chromium() as browser:
        page = browser.new_page()
        page.set_default_timeout(120_000)
        page.on("request", lambda request: asked.add(urlsplit(request.url).netloc))
        page.goto(project.link)
        assert page.url.startswith(f"{project.console}/sign-in")

        page.goto(link)
        page.locator('.jp-LauncherCard[data-category="Notebook"]').first.click()
        page.get_by_text("| Idle").wait_for()
        page.locator(".jp-Cell .cm-content").fill(
            "import reservoir; reservoir.open().sql('from orders').num_rows * 111"
        )
        page.keyboard.press("Shift+Enter")

        assert (
            page.locator(".jp-OutputArea-executeResult .jp-OutputArea-output").inner_text().strip() == "444"
        )
    assert asked - {""} == {urlsplit(project.console).netloc, urlsplit(project.link).netloc}
