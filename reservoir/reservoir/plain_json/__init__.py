"""Messages of plain JSON to Arrow, a column at a time."""
