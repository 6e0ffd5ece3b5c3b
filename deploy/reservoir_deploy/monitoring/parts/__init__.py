"""Each part yields its samples, and raises if it could not measure them all."""
