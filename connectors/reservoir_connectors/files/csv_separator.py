"""Tells which sign separates the cells of a delimited file."""

import re
from itertools import pairwise
from pathlib import Path

from reservoir.errors import ReservoirError

_SIGNS = [b",", b";", b"\t", b"|"]
_SAMPLE_BYTES = 4096


def sniff_separator(path: Path, text: bytes, is_tsv: bool) -> str:
    """`text` is the start of the file. A file of one column is said to have commas."""
    lines = text.lstrip(b"\r\n")[:_SAMPLE_BYTES].splitlines() or [b""]
    lines = lines[:-1] if len(text) > _SAMPLE_BYTES and lines[1:] else lines
    sample = b"\n".join(lines)
    if is_tsv and b"\t" in sample:
        return "\t"
    # Offered a sign that the header lacks, the sniffer prefers `|` for rows such as `1,a|b|c`.
    header = next((line for line, below in pairwise(lines) if line and below and line[:1] != b"#"), lines[0])
    signs = [sign for sign in _SIGNS if sign in header] or [sign for sign in _SIGNS if sign in sample]
    if len(signs) < 2:
        return signs[0].decode() if signs else ","
    _question_tie(path, sample, signs)
    from clevercsv import Detector  # slow to import

    offered = [sign.decode() for sign in signs]
    found = Detector().detect(sample.decode(errors="ignore"), offered)
    return str(found.delimiter) if found and found.delimiter in offered else offered[0]


def _question_tie(path: Path, sample: bytes, signs: list[bytes]) -> None:
    lines = [line for line in re.sub(rb'"[^"]*"', b"", sample).splitlines() if line]
    counts = {sign.decode(): {line.count(sign) for line in lines} for sign in signs}
    even = [sign for sign, seen in counts.items() if len(seen) == 1 and 0 not in seen]
    if len(even) > 1:
        raise ReservoirError(
            f"{path} splits into even columns both at {even[0]!r} and at {even[1]!r}. "
            "Set `csv.separator` to the right one."
        )
