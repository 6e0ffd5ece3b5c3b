"""Kafka to Parquet in Spark Structured Streaming. Runs in Spark's environment, on a job file."""

import json
import sys
from pathlib import Path

from pyspark.sql import SparkSession, functions
from pyspark.sql.avro.functions import from_avro


def main(job: dict) -> None:
    settings = job["settings"]
    of_session = {name: value for name, value in settings.items() if name.startswith("spark.")}
    of_source = {name: value for name, value in settings.items() if name not in of_session}
    spark = SparkSession.builder.config(map=of_session).getOrCreate()

    kafka = job["kafka"]
    module = "org.apache.kafka.common.security.plain.PlainLoginModule"
    login = f'username="{kafka["sasl.username"]}" password="{kafka["sasl.password"]}"'
    messages = spark.readStream.format("kafka").load(
        subscribe=job["topic"],
        startingOffsets="earliest",
        includeHeaders=job["keyed"],
        **{
            f"kafka.{key}": kafka[key] for key in ("bootstrap.servers", "security.protocol", "sasl.mechanism")
        },
        **{"kafka.sasl.jaas.config": f"{module} required {login};"},
        **of_source,
    )

    payload = from_avro(functions.expr("substring(value, 6)"), json.dumps(job["schema"]))
    envelope = ["key AS _key", "headers AS _headers"] if job["keyed"] else []
    time = f"payload.{job['event_time']}"
    rows = messages.withColumn("payload", payload).selectExpr(
        "payload.*", *envelope, f"year({time}) * 100 + month({time}) AS period"
    )
    writer = rows.writeStream.format("parquet").partitionBy("period").trigger(availableNow=True)
    writer.start(job["table"], checkpointLocation=f"{job['lake']}/checkpoints").awaitTermination()


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
