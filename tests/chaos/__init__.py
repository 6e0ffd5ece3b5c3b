"""A seeded fault harness for the persister, on a real broker. `make chaos` runs it."""
