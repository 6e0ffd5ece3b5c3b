"""Keeping data out of a project: purges, excluded fields and expiry."""
