"""ydata-profiling's minimal mode, without rendering a report: ydata_job.py ROWS.parquet RESULT.json."""

import json
import os
import sys
import time
from pathlib import Path

os.environ["YDATA_PROFILING_NO_ANALYTICS"] = "1"  # or it reports each use to its makers

import pandas as pd
from ydata_profiling import ProfileReport

start = time.perf_counter()
variables = (
    ProfileReport(pd.read_parquet(sys.argv[1]), minimal=True, progress_bar=False).get_description().variables
)
seconds = time.perf_counter() - start
counts = {name: [int(found["n_missing"]), int(found["n_distinct"])] for name, found in variables.items()}
Path(sys.argv[2]).write_text(json.dumps({"seconds": seconds, "counts": counts}))
