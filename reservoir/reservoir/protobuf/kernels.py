"""The compiled loops that find the fields in Protobuf's bytes, whatever the schema."""

from reservoir.avro.buffers import Vector
from reservoir.avro.jit import inlined, kernel, load_byte, load_word

VARINT, FIXED64, SIZED, GROUP, GROUP_END, FIXED32 = range(6)  # wire types
NUMBER, WIRE, STYLE, ONEOF = range(4)  # the columns of a plan, which has a row for each field
SINGLE, LISTED, PACKABLE = range(3)  # styles: only the last value counts, or all do
FIELD, SLOT, VALUE, SIZE = range(4)  # the columns of `entries`
SOUND, MALFORMED, WRONG_WIRE = range(3)

_PAST = 1 << 60  # a position beyond every end


@inlined
def _varint(data: Vector, at: int, end: int) -> tuple[int, int]:
    value = shift = 0
    while at < end and shift < 64:
        byte = load_byte(data, at)
        value |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            return value, at
    return 0, _PAST


@inlined
def _value(data: Vector, at: int, end: int, wire: int) -> tuple[int, int, int]:
    """A number's bits or where bytes start, how many bytes, and the position after them."""
    if wire == VARINT:
        value, at = _varint(data, at, end)
        return value, 0, at
    if wire == SIZED:
        size, at = _varint(data, at, end)
        return at, size, at + size if 0 <= size <= end - at else _PAST
    if wire == FIXED64 and at + 8 <= end:
        return load_word(data, at), 0, at + 8
    if wire == FIXED32 and at + 4 <= end:
        low = load_byte(data, at) | load_byte(data, at + 1) << 8
        return low | load_byte(data, at + 2) << 16 | load_byte(data, at + 3) << 24, 0, at + 4
    return 0, 0, _PAST


@kernel
def _group(data: Vector, start: int, end: int, number: int) -> tuple[int, int, int]:
    """As `_value`, for the fields between a group's two tags."""
    at, depth = start, 1
    while at < end:
        tag, after = _varint(data, at, end)
        depth += int(tag & 7 == GROUP) - int(tag & 7 == GROUP_END)
        if not depth:
            return start, at - start, after if tag >> 3 == number else _PAST
        at = after
        if tag & 7 not in (GROUP, GROUP_END):
            _, _, at = _value(data, after, end, tag & 7)
    return 0, 0, _PAST


@inlined
def _field(plan: Vector, by_number: Vector, number: int) -> int:
    """The field's row in the plan, or the one after the last."""
    if number < len(by_number):
        return int(by_number[number])
    field = 0
    while field < len(plan) and plan[field, NUMBER] != number:
        field += 1
    return field


@inlined
def _note(entries: Vector, count: int, field: int, slot: int, value: int, size: int) -> int:
    if count < len(entries):
        entries[count, FIELD], entries[count, SLOT] = field, slot
        entries[count, VALUE], entries[count, SIZE] = value, size
    return count + 1


@kernel
def find_fields(
    data: Vector,
    spans: tuple[Vector, Vector, Vector],
    plan: Vector,
    by_number: Vector,
    singles: tuple[Vector, Vector, Vector],
    entries: Vector,
    faults: Vector,
) -> int:
    """Reads each span, given by start, size and slot, into its slot. Spans that share a slot are merged.

    `singles` starts as zeros. For each field and slot it gets the value, and its size plus one; for each oneof
    and slot, the chosen field plus one. Other values go to `entries`, and so do unknown fields, with their
    tags. Such a field's single value is the number of the first entry that its oneof has not overruled.
    Returns how many entries there are, which may be more than fit.
    """
    starts, lengths, slots = spans
    values, sizes, chosen = singles
    count = 0
    for i in range(len(starts)):
        at, end, slot = starts[i], starts[i] + lengths[i], slots[i]
        fault, field = SOUND, len(plan)
        while at < end and not fault:
            tag, after = _varint(data, at, end)
            number, wire, first = tag >> 3, tag & 7, at
            if not 0 < number < 1 << 29:
                fault, field = MALFORMED, len(plan)
                break
            field = _field(plan, by_number, number)
            if wire == GROUP:
                value, size, at = _group(data, after, end, number)
            else:
                value, size, at = _value(data, after, end, wire)
            if at > end:
                fault = MALFORMED
            elif field == len(plan):
                count = _note(entries, count, field, slot, first, at - first)
            elif wire == plan[field, WIRE]:
                oneof = plan[field, ONEOF]
                if oneof >= 0:
                    former = chosen[oneof, slot] - 1
                    if former >= 0 and former != field:
                        values[former, slot] = 0 if plan[former, STYLE] == SINGLE else count
                        sizes[former, slot] = 0
                    chosen[oneof, slot] = field + 1
                if plan[field, STYLE] == SINGLE:
                    values[field, slot], sizes[field, slot] = value, size + 1
                else:
                    count = _note(entries, count, field, slot, value, size)
            elif wire == SIZED and plan[field, STYLE] == PACKABLE:
                inner = value
                while inner < at:
                    value, size, inner = _value(data, inner, at, plan[field, WIRE])
                    count = _note(entries, count, field, slot, value, size)
                fault = MALFORMED if inner > at else SOUND
            else:
                fault = WRONG_WIRE
        faults[i] = fault | field << 2 if fault else SOUND
    return count


@kernel
def follow_indexes(data: Vector, starts: Vector, ends: Vector, children: Vector, found: Vector) -> None:
    """Moves each start past Confluent's message indexes, and finds the node that they lead to, or 0.

    Node 0 is the file. The messages in node `n` are the nodes from `children[n]` to `children[n + 1]`.
    """
    for i in range(len(starts)):
        steps, at = _varint(data, starts[i], ends[i])
        node = 0
        for _ in range(0 if steps & 1 or steps < 0 else max(steps >> 1, 1)):  # they are in zigzag coding
            index = 0
            if steps:  # a lone zero is short for the first message
                index, at = _varint(data, at, ends[i])
            if at > ends[i] or index & 1 or not 0 <= index >> 1 < children[node + 1] - children[node]:
                node = 0
                break
            node = children[node] + (index >> 1)
        starts[i], found[i] = at, node
