"""What one file may cost."""

FILE_BYTES = 256 * 2**20
UNPACKED_BYTES = 256 * 2**20  # beyond the file's own size, so that pictures and films do not count
MEMORY_BYTES = 2 * 2**30
SECONDS = 60.0
CHARACTERS = 2_000_000
