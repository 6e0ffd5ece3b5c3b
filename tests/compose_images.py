"""Stand-ins for the images of `docker-compose.yml`: the same programs, at the same paths below a container's root.

Each function fills that root, and returns what the image itself would add to the service.
"""

import os
import shlex
import shutil
import signal
import sys
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.databases import program, unprivileged
from benchmarks.search_servers import Elasticsearch
from benchmarks.servers import HADOOP_PINS

from deploy_files import OUR_IMAGE, image_environment
from reservoir.java import find_java
from reservoir_deploy.broker import PINS
from reservoir_deploy.jars import class_path, read_pins
from reservoir_deploy.ports import LOOPBACK
from support import missing

_QUICK = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Djava.net.preferIPv4Stack=true"


@dataclass(frozen=True)
class Image:
    entrypoint: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    working_dir: str = "/tmp"
    stop_signal: int = signal.SIGTERM


def _script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/bash\nset -e\n{text}\n")
    path.chmod(0o755)
    return str(path)


def _java(root, *jars):
    found = os.pathsep.join(map(str, jars))
    return f"exec {shlex.join([find_java().path, '-cp', found, f'-Djava.io.tmpdir={root}/tmp'])} {_QUICK}"


def _java_home():
    return str(Path(find_java().path).resolve().parents[1])


def _give_away(*folders):
    """Neither PostgreSQL nor Elasticsearch runs as root."""
    for top in folders if os.geteuid() == 0 else ():
        for folder, _, _ in os.walk(top.resolve()):
            shutil.chown(folder, "nobody")


def ours(root, environment):
    (root / "opt").mkdir()
    (root / "opt/reservoir").symlink_to(sys.prefix)
    own = {
        name: value.replace("$PATH", os.environ["PATH"]) if name == "PATH" else value
        for name, value in image_environment().items()
    }
    own = {name: f"{root}{value}" if value.startswith("/") else value for name, value in own.items()}
    spark = {
        "JAVA_HOME": _java_home(),
        "HOSTNAME": LOOPBACK,
        "SPARK_LOCAL_IP": LOOPBACK,
        "SPARK_LOCAL_DIRS": str(root / "tmp"),
    }
    return Image(environment=own | spark, working_dir="/project")


def kafka(root, environment):
    java = f"{_java(root, *class_path(PINS))} $KAFKA_HEAP_OPTS"
    _script(root / "opt/kafka/bin/kafka-storage.sh", f'{java} kafka.tools.StorageTool "$@"')
    _script(root / "opt/kafka/bin/kafka-server-start.sh", f'{java} kafka.Kafka "$@"')
    return Image()


def hadoop(root, environment):
    config = root / "opt/hadoop/etc/hadoop"
    for app in ("hdfs", "datanode", "static"):
        (config / "webapps" / app).mkdir(parents=True)
    (config / "hadoop-metrics2.properties").write_text("*.periodMillis=100\n")
    _script(
        root / "opt/hadoop/bin/hdfs",
        "declare -A classes=([namenode]=namenode.NameNode [datanode]=datanode.DataNode)\n"
        f"{_java(root, config, *class_path(HADOOP_PINS))} -Xmx$HADOOP_HEAPSIZE_MAX "
        'org.apache.hadoop.hdfs.server.${classes[$1]} "${@:2}"',
    )
    return Image()


def elasticsearch(root, environment):
    """Elastic's minimal build. As in the image, variables with dots are settings."""
    home = root / "usr/share/elasticsearch"
    with zipfile.ZipFile(*class_path(Elasticsearch.pins)) as packed:
        packed.extractall(root / "unpacked")
    for part in next((root / "unpacked").iterdir()).iterdir():
        part.rename(home / part.name)
    for script in (home / "bin").iterdir():
        script.chmod(0o755)
    for name in ("logs", "plugins"):
        (home / name).mkdir(exist_ok=True)
    _give_away(home, home / "data", root / "tmp")
    password = Path(environment["ELASTIC_PASSWORD_FILE"])
    assert password.stat().st_mode & 0o777 in (0o400, 0o600), "the image refuses any other mode"
    settings = [f"-E{key}={value}" for key, value in environment.items() if "." in key]
    start = _script(
        root / "start",
        '[ -e config/*.keystore ] || echo "$PASSWORD" | bin/elasticsearch-keystore add -xf bootstrap.password\n'
        f"exec bin/elasticsearch {shlex.join(settings)} -Ecluster.routing.allocation.disk.threshold_enabled=false",
    )
    own = {
        "PASSWORD": password.read_text(),
        "ES_JAVA_HOME": _java_home(),
        "ES_TMPDIR": str(root / "tmp"),
        "CLI_JAVA_OPTS": _QUICK,
        "ES_JAVA_OPTS": f"{Elasticsearch.flags} {environment['ES_JAVA_OPTS']}",
    }
    return Image(unprivileged([start]), own, "/usr/share/elasticsearch")


def postgres(root, environment):
    """The version that this machine has."""
    if not (initdb := program("initdb")):
        missing("PostgreSQL")
    data = root / "var/lib/postgresql/data"
    _give_away(data, root / "tmp")
    start = _script(
        root / "start",
        f"""
        if [ ! -s "$PGDATA/PG_VERSION" ]; then
          initdb -U postgres --pwfile="$POSTGRES_PASSWORD_FILE" $POSTGRES_INITDB_ARGS -E UTF8 --no-locale --no-sync
          pg_ctl start -o "--listen_addresses= --unix_socket_directories=$PWD"
          for file in {root}/docker-entrypoint-initdb.d/*.sql; do
            psql -X -v ON_ERROR_STOP=1 -h "$PWD" -U postgres -f "$file"
          done
          pg_ctl stop
        fi
        exec "$@" --unix_socket_directories= --dynamic_shared_memory_type=mmap
        """,
    )
    own = {"PGDATA": str(data.resolve()), "PATH": f"{Path(initdb).resolve().parent}:{os.environ['PATH']}"}
    return Image(unprivileged([start]), own, stop_signal=signal.SIGINT)


def stand_in(name):
    """The function for an image, which must be of the release that the tests have."""
    repository, tag = name.split(":")
    others = {"apache/kafka": (kafka, PINS), "apache/hadoop": (hadoop, HADOOP_PINS)}
    others["elasticsearch"] = (elasticsearch, Elasticsearch.pins)
    if repository not in others:
        return {OUR_IMAGE: ours, f"postgres:{tag}": postgres}[name]
    fill, pins = others[repository]
    assert read_pins(pins)[0].coordinates.split(":")[2] == tag
    return fill
