"""Reads Delta tables in Spark, and writes what it finds as Parquet. Runs in Spark's environment, on a job file."""

import json
import sys
from pathlib import Path

from pyspark.sql import SparkSession


def main(job: dict) -> None:
    spark = SparkSession.builder.config(map=job["settings"]).getOrCreate()
    for read in job["reads"]:
        spark.read.format("delta").load(read["table"]).where(read["where"]).write.parquet(read["into"])


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
