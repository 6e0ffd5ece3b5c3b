"""Chores of the repository. None of them is installed."""
