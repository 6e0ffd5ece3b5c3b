"""A real S3 server on free loopback ports. It dies with the process that started it."""

import json
import secrets

import httpx2
from benchmarks.servers import Servers, free_ports

from reservoir_deploy.ports import LOOPBACK
from support import program_of


class S3(Servers):
    """SeaweedFS with one bucket at `uri`. `options` are the `[lake.options]` that reach it."""

    uri = "s3://lake"

    def __init__(self, folder):
        super().__init__(folder)
        services = [
            f"{name}.port{kind}" for name in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        ]
        self._ports = dict(zip(services, free_ports(len(services)), strict=True))
        self.port = self._ports["s3.port"]
        self.options = {
            "aws_endpoint_url": f"http://{LOOPBACK}:{self.port}",
            "aws_allow_http": "true",
            "aws_region": "us-east-1",
            "aws_access_key_id": secrets.token_hex(8),
            "aws_secret_access_key": secrets.token_hex(16),
        }

    def _start(self):
        keys = {
            "accessKey": self.options["aws_access_key_id"],
            "secretKey": self.options["aws_secret_access_key"],
        }
        identity = {"name": "tests", "credentials": [keys], "actions": ["Admin", "Read", "List", "Write"]}
        (self.folder / "identities.json").write_text(json.dumps({"identities": [identity]}))
        flags = {
            "dir": self.folder,
            "ip": LOOPBACK,
            "ip.bind": LOOPBACK,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 256,
            "master.raftHashicorp": "true",  # the other kind takes seconds to elect a lone master
            "master.electionTimeout": "500ms",
            "master.heartbeatInterval": "100ms",
            "volume.max": 100,
            "volume.minFreeSpace": "100MiB",
            "s3": "true",
            "s3.config": "identities.json",
            "s3.port.iceberg": 0,
            **self._ports,
        }
        command = [
            program_of("seaweedfs", "weed"),
            "server",
            *(f"-{name}={value}" for name, value in flags.items()),
        ]
        # One volume at a time: a young master waits 15 s before it adds more.
        self._run("weed", command, {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"})
        bucket = f"http://{LOOPBACK}:{self._ports['filer.port']}/buckets/lake"
        self._wait_until(lambda: httpx2.put(f"{bucket}/ready", content=b"1", trust_env=False).is_success)
        self._wait_until(
            lambda: httpx2.get(self.options["aws_endpoint_url"], trust_env=False).is_client_error
        )
