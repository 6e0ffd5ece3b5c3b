"""`docker-compose.yml` and the Kubernetes manifests, as their own tools resolve them. No engine or cluster is asked."""

import json
import os
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import yaml

from support import program_of

ROOT = Path(__file__).parents[1]
DOCKERFILE = (ROOT / "deploy" / "Dockerfile").read_text()
OUR_IMAGE = "reservoir:local"


def _output(name, *arguments, **variables):
    program = program_of(name, name)
    with tempfile.TemporaryDirectory() as home:
        environment = {"HOME": home, "DOCKER_HOST": f"unix://{home}/no-engine", **variables}
        done = subprocess.run(
            [program, *arguments], env=environment, capture_output=True, text=True, check=False
        )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@cache
def compose_file(*profiles, **variables):
    """With each `$$` as the `$` that a container gets."""
    options = [f"--file={ROOT / 'docker-compose.yml'}", f"--env-file={os.devnull}"]
    options += [f"--profile={profile}" for profile in profiles]
    text = _output("docker-compose", *options, "config", "--format=json", **variables)
    return json.loads(text.replace("$$", "$"))


def roles_in(compose):
    return {
        name: service
        for name, service in compose["services"].items()
        if (service.get("command") or [])[:2] == ["reservoir", "run"]
    }


def ports_of(service):
    return {*map(str, service.get("expose", [])), *(str(port["target"]) for port in service.get("ports", []))}


def image_environment():
    return dict(re.findall(r"(?m)^ENV (\w+)=(.*)", DOCKERFILE))


@cache
def manifests():
    return list(yaml.safe_load_all(_output("kustomize", "build", ROOT / "deploy" / "kubernetes")))
