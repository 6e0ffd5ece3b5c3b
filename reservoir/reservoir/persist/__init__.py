"""The persister, which stores topics in lake tables exactly once."""
