"""Kafka to Parquet in Flink SQL, for flat records. Runs in Flink's environment, on a job file."""

import json
import sys
from pathlib import Path
from urllib.parse import urlsplit

from pyflink.common import Configuration
from pyflink.table import EnvironmentSettings, TableEnvironment

TYPES = {"long": "BIGINT", "string": "STRING", "timestamp-millis": "TIMESTAMP(3)"}


def main(job: dict) -> None:
    configuration = Configuration()
    of_source, of_sink = {}, {}
    for name, value in job["settings"].items():
        if name.startswith("properties."):
            of_source[name] = value
        elif name.startswith("parquet."):
            of_sink[name] = value
        else:
            configuration.set_string(name, value)
    flink = TableEnvironment.create(
        EnvironmentSettings.new_instance().with_configuration(configuration).build()
    )

    columns = ", ".join(f"`{field['name']}` {sql_type(field['type'])}" for field in job["schema"]["fields"])
    flink.execute_sql(f"CREATE TABLE topic ({columns}) {with_clause(source(job) | of_source)}")
    sink = {"connector": "filesystem", "path": f"file://{job['table']}", "format": "parquet", **of_sink}
    flink.execute_sql(
        f"CREATE TABLE lake ({columns}, `period` INT) PARTITIONED BY (`period`) {with_clause(sink)}"
    )
    time = job["event_time"]
    period = f"CAST(YEAR(`{time}`) * 100 + MONTH(`{time}`) AS INT)"
    flink.execute_sql(f"INSERT INTO lake SELECT *, {period} FROM topic").wait()


def source(job: dict) -> dict[str, str]:
    kafka, registry = job["kafka"], urlsplit(job["registry"])
    module = "org.apache.flink.kafka.shaded.org.apache.kafka.common.security.plain.PlainLoginModule"
    login = f'username="{kafka["sasl.username"]}" password="{kafka["sasl.password"]}"'
    return {
        "connector": "kafka",
        "topic": job["topic"],
        "scan.startup.mode": "earliest-offset",
        "scan.bounded.mode": "latest-offset",
        **{
            f"properties.{key}": kafka[key]
            for key in ("bootstrap.servers", "security.protocol", "sasl.mechanism")
        },
        "properties.sasl.jaas.config": f"{module} required {login};",
        "format": "avro-confluent",
        "avro-confluent.url": f"http://{registry.hostname}:{registry.port}",
        "avro-confluent.basic-auth.credentials-source": "USER_INFO",
        "avro-confluent.basic-auth.user-info": f"{registry.username}:{registry.password}",
    }


def sql_type(avro: str | list | dict) -> str:
    if isinstance(avro, list):
        return sql_type(avro[-1])
    return TYPES[avro["logicalType"] if isinstance(avro, dict) else avro]


def with_clause(options: dict[str, str]) -> str:
    def literal(text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    return f"WITH ({', '.join(f'{literal(name)} = {literal(value)}' for name, value in options.items())})"


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
