"""Finding entries: the index, its upkeep, and ranking."""
