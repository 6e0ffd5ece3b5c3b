"""Turns a sandbox's code into a job. Only `finding`, `hosting` and `scripts` run inside the isolation."""
