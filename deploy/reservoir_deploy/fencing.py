"""Starts Kafka after a crash: first its controller alone, until that has fenced the dead broker.

Started whole, the node can lose a committed transaction:

1. The new broker finds itself still the leader, and begins to finish the commits that were under way.
2. The dead broker's session runs out, and for a moment no partition has a leader.
3. Kafka takes a partition without a leader for a deleted one, and never writes its commit marker.

Run in the broker's folder, with the `java` command as arguments.
"""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

CONTROLLER_PROPERTIES, SERVER_PROPERTIES = "controller.properties", "server.properties"
_LOG_REGISTRATIONS = "-Dorg.slf4j.simpleLogger.log.org.apache.kafka.controller.ClusterControlManager=info"


def fence_dead_broker(java: list[str]) -> None:
    command = [*java, _LOG_REGISTRATIONS, "-XX:TieredStopAtLevel=1", "kafka.Kafka", CONTROLLER_PROPERTIES]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as controller:
        active, fenced = False, True
        for line in controller.stdout or ():
            if "ClusterControlManager" not in line:
                print(line, end="", flush=True)
            elif state := re.search(r"fenced=(true|1|false|-1)\b", line):
                fenced = state[1] in ("true", "1")
            active = active or "Performing controller activation" in line
            if active and fenced:
                break
        else:
            sys.exit("Kafka's controller ended before it had fenced the broker that crashed.")
        # That line comes before its record is written. The log always grows again, if only by a heartbeat.
        size = _metadata_size()
        while _metadata_size() == size and controller.poll() is None:
            time.sleep(0.02)
        controller.terminate()
        controller.communicate()


def _metadata_size() -> int:
    return max(Path("log", "__cluster_metadata-0").glob("*.log")).stat().st_size


if __name__ == "__main__":
    fence_dead_broker(sys.argv[1:])
    os.execv(sys.argv[1], [*sys.argv[1:], "kafka.Kafka", SERVER_PROPERTIES])
