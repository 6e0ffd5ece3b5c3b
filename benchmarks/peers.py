"""The peers, with the best settings that we have found for them. Their programs are in `jobs/`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
import pyarrow as pa

from benchmarks.contender import CORES, Job
from benchmarks.environments import environment
from benchmarks.measure import Command
from benchmarks.workloads import KEY
from reservoir_deploy.jars import class_path

JOBS = Path(__file__).parent / "jobs"
HEAP = "3g"
_JAVA_CONSUMER = {
    "max.poll.records": "10000",
    "max.partition.fetch.bytes": str(8 * 2**20),
    "receive.buffer.bytes": "-1",  # lets the kernel size it
    "enable.metrics.push": "false",
}


class Peer:
    """Runs a Python program in an environment of its own, and leaves Parquet files."""

    name: str
    software: str
    cores = CORES
    period = "period"  # a number such as 201301, which is cheaper to compute than text

    def rows(self, job: Job) -> Iterator[pa.RecordBatch]:
        return job.lake.parquet_rows(job.topic.name)

    def first_commit(self, job: Job) -> float:
        """A file is committed by being closed or renamed, and either sets its change time."""
        return min(path.stat().st_ctime for path in Path(job.lake.uri, job.topic.name).glob("*/[!._]*"))

    def _program(self, name: str) -> Path:
        return environment(self.name, self.software.split()) / "bin" / name

    def _jars(self, job: Job) -> str:
        jars = class_path(JOBS / f"{self.name}.pins", job.project.settings.stack.maven_repository)
        return os.pathsep.join(map(str, jars))

    def _script(self, job: Job) -> list[Path]:
        """The program and its job file, which keeps the passwords off the command line."""
        orders = {
            "kafka": job.project.kafka_config(),
            "registry": job.project.registry_url(),
            "topic": job.topic.name,
            "records": job.topic.records,
            "schema": job.topic.avro,
            "event_time": job.topic.event_time,
            "keyed": KEY in job.topic.columns.names,
            "lake": job.lake.uri,
            "table": f"{job.lake.uri}/{job.topic.name}",
            "settings": dict(job.settings),
        }
        (job.scratch / "job.json").write_bytes(msgspec.json.encode(orders))
        return [JOBS / f"{self.name}_job.py", job.scratch / "job.json"]


class Spark(Peer):
    """Settings that start with `spark.` are the session's, and the others are the Kafka source's."""

    name = "spark"
    software = "pyspark==4.2.0"
    settings: Mapping[str, str] = {
        "spark.master": f"local[{CORES}]",
        "spark.driver.memory": HEAP,
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.maxConcurrentOutputFileWriters": "0",  # a sort by month beats many open files
        "spark.sql.parquet.compression.codec": "snappy",
        "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MILLIS",
        # Without its native library, Hadoop starts a `chmod` process for each local file and folder.
        "spark.hadoop.fs.file.impl": "com.globalmentor.apache.hadoop.fs.BareLocalFileSystem",
        # Closing a file on HDFS otherwise sleeps 400 ms whenever its last block is not yet reported.
        "spark.hadoop.dfs.client.block.write.locateFollowingBlock.initial.delay.ms": "2",
        "spark.hadoop.dfs.client.block.write.locateFollowingBlock.retries": "14",
        "maxOffsetsPerTrigger": "2600000",
        **{f"kafka.{name}": value for name, value in _JAVA_CONSUMER.items()},
    }

    def command(self, job: Job) -> Command:
        return self.running(self._script(job), job.scratch, self._jars(job))

    def running(self, script: Sequence[Path], scratch: Path, jars: str) -> Command:
        """Any PySpark program, with its arguments."""
        python = self._program("python")
        variables = {
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_DIRS": str(scratch),
            "SPARK_DIST_CLASSPATH": jars,
            "PYSPARK_PYTHON": str(python),
            "SPARK_HOME": str(next(python.parents[1].glob("lib/*/site-packages/pyspark"))),
        }
        return Command([python, *script], variables)

    def first_commit(self, job: Job) -> float:
        return job.lake.written_at(f"{job.topic.name}/_spark_metadata/0")


class Flink(Peer):
    """Settings that start with `properties.` are the source's, and those with `parquet.` the sink's."""

    name = "flink"
    software = "apache-flink==2.3.0"
    settings: Mapping[str, str] = {
        "parallelism.default": str(CORES),
        "pipeline.object-reuse": "true",
        "execution.runtime-mode": "batch",  # faster than streaming with checkpoints
        "table.local-time-zone": "UTC",
        "jobmanager.bind-host": "127.0.0.1",
        "taskmanager.bind-host": "127.0.0.1",
        "rest.bind-address": "127.0.0.1",
        "rest.bind-port": "0",
        "web.submit.enable": "false",
        "restart-strategy.type": "none",
        "parquet.compression": "SNAPPY",
        "parquet.utc-timezone": "true",
        "parquet.write.int64.timestamp": "true",
        "parquet.timestamp.time.unit": "millis",
        **{f"properties.{name}": value for name, value in _JAVA_CONSUMER.items()},
    }

    def command(self, job: Job) -> Command:
        variables = {
            "JVM_ARGS": f"-Xmx{HEAP} -XX:+UseParallelGC -Duser.timezone=UTC -Djava.io.tmpdir=.",
            "HADOOP_CLASSPATH": self._jars(job),
            "FLINK_LOG_DIR": str(job.scratch),
            # Otherwise PyFlink serves Python functions, which this job lacks, on every interface.
            "_python_worker_execution_mode": "process",
        }
        return Command([self._program("python"), *self._script(job)], variables)


class Quix(Peer):
    """Settings other than `commit_every` are the Kafka client's."""

    name = "quix"
    software = "quixstreams[avro]==3.28.1 pyarrow==27.0.0"
    cores = 1
    settings: Mapping[str, str] = {
        "commit_every": "50000",
        "fetch.queue.backoff.ms": "10",
        "fetch.wait.max.ms": "10",
    }

    def command(self, job: Job) -> Command:
        return Command([self._program("python"), *self._script(job)], {})
