"""Avro to Arrow and back, a column at a time."""
