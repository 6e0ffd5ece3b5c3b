"""Maps in which no key repeats, since SQL engines refuse a whole file for one that does."""

import numpy as np
import pyarrow as pa

from reservoir.avro.buffers import Vector, offsets_from, read_only
from reservoir.avro.read_kernels import FAILED, check_keys


def mark_repeats(marks: Vector, fault: int, offsets: Vector, keys: pa.Array) -> None:
    """Sets the mark of each map that repeats one of its keys, which are text, to `fault` plus a reason."""
    if (longest := int(np.diff(offsets).max(initial=0))) > 1:
        _, bounds, text = keys.buffers()
        table = np.full(max(1024, 2 << longest.bit_length()), -1, np.int32)
        check_keys(marks, fault, offsets, read_only(text), read_only(bounds, np.int32), table)


def map_array(offsets: Vector, keys: pa.Array, items: pa.Array, present: Vector) -> pa.Array:
    """Of a repeated key the last item stays, as Protobuf and JSON have it. `offsets` are 32-bit."""
    texts = keys if keys.type == pa.string() else keys.cast(pa.string())
    marks = np.zeros(len(present), np.int64)
    mark_repeats(marks, FAILED, offsets, texts)
    if marks.any():
        kept = np.ones(len(keys), bool)
        for row in np.flatnonzero(marks):
            start, stop = offsets[row : row + 2].tolist()
            last = dict(zip(texts[start:stop].view(pa.binary()).to_pylist(), range(start, stop), strict=True))
            kept[start:stop] = False
            kept[list(last.values())] = True
        offsets, keys, items = (
            offsets_from(kept)[offsets].astype(np.int32),
            keys.filter(kept),
            items.filter(kept),
        )
    return pa.MapArray.from_arrays(offsets, keys, items, mask=None if present.all() else pa.array(~present))
