"""Connectors, and the runtime that moves their rows into Kafka."""
