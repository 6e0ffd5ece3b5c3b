"""`load --backfill`: history for the table of a topic."""
