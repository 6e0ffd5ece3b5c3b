"""Lake tables: Parquet files under a Delta log."""
