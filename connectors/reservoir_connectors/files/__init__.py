"""Readers of the files that people have, shared by `load` and the folder connector."""
