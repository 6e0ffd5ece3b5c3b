"""Backup and restore of all state that is not in the lake."""
