"""The compiled loops of decoding. Each reads one value from every message, whatever the schema.

Most take the same five arguments first. Message `i` is read at `pos[i]` in `data`, up to `end[i]`, if
`live[i]`. A bad value sets `pos[i]` to `fault` plus a reason. That is past any end, so later kernels leave
the message alone. Every slot of an output is written, with zero where nothing was read.
"""

from reservoir.avro.buffers import Vector
from reservoir.avro.jit import copy_bytes, inlined, kernel, load_byte, load_word, store_word, trailing_zeros

FAILED = 1 << 60
TRUNCATED, RANGE, BRANCH, SYMBOL, LENGTH, UTF8, COUNT, DEPTH, DIGITS, REPEATED_KEY, MALFORMED = range(11)

# The instructions of a skip program; see skip_program.py.
VARINT, SIZED, FIXED, UNION, JUMP, BLOCK, NEXT, EMPTY_BLOCKS, CALL, RETURN = range(10)

MAX_WEIGHTLESS = 10_000
SLACK = 16  # spare bytes after an output, so that short values can be copied as whole words
_HIGH_BITS = ~0x7F7F7F7F7F7F7F7F


@inlined
def _varint(data: Vector, at: int) -> tuple[int, int]:
    """The long at `at` and the position after it, which the caller must check against its end."""
    if at + 8 <= len(data):
        word = load_word(data, at)
        stops = ~word & _HIGH_BITS
        if stops:  # no branch depends on the length, which is too random to predict
            word &= stops ^ (stops - 1)
            word = (word & 0x007F007F007F007F) | (word & 0x7F007F007F007F00) >> 1
            word = (word & 0x00003FFF00003FFF) | (word & 0x3FFF00003FFF0000) >> 2
            word = (word & 0x000000000FFFFFFF) | (word & 0x0FFFFFFF00000000) >> 4
            return (word >> 1) ^ -(word & 1), at + (trailing_zeros(stops) >> 3) + 1
    word = shift = 0
    while at < len(data):
        byte = load_byte(data, at)
        at += 1
        if shift == 63 and byte > 1:
            break
        word |= (byte & 0x7F) << shift
        if byte < 0x80:
            return ((word >> 1) & 0x7FFFFFFFFFFFFFFF) ^ -(word & 1), at
        shift += 7
    return 0, FAILED


@kernel
def read_presence(
    data: Vector, pos: Vector, end: Vector, live: Vector, fault: int, value_branch: int, present: Vector
) -> None:
    """Reads the index of a union of null and one other type."""
    for i in range(len(pos)):
        at, found = pos[i], False
        if live[i] and at < end[i]:
            byte = load_byte(data, at)
            found = byte == 2 * value_branch
            pos[i] = fault + BRANCH if byte & ~2 else at + 1
        elif live[i] and at == end[i]:
            pos[i] = fault + TRUNCATED
        present[i] = found


@kernel
def read_longs(
    data: Vector,
    pos: Vector,
    end: Vector,
    live: Vector,
    fault: int,
    low: int,
    high: int,
    reason: int,
    out: Vector,
) -> None:
    for i in range(len(pos)):
        value = 0
        if live[i] and pos[i] <= end[i]:
            value, at = _varint(data, pos[i])
            if at > end[i]:
                value, at = 0, fault + TRUNCATED
            elif value < low or value > high:
                value, at = 0, fault + reason
            pos[i] = at
        out[i] = value


@kernel
def read_fixed(
    data: Vector, pos: Vector, end: Vector, live: Vector, fault: int, size: int, out: Vector
) -> None:
    """`out` needs SLACK. Slots of more than eight bytes must be zero already."""
    for i in range(len(pos)):
        at = pos[i]
        if size <= 8:
            store_word(out, i * size, 0)
        if not live[i] or at > end[i]:
            continue
        if at + size > end[i]:
            pos[i] = fault + TRUNCATED
            continue
        if size <= 8 and at + 8 <= len(data):
            store_word(out, i * size, load_word(data, at))
        else:
            copy_bytes(out, i * size, data, at, size)
        pos[i] = at + size


@kernel
def read_spans(
    data: Vector, pos: Vector, end: Vector, live: Vector, fault: int, starts: Vector, offsets: Vector
) -> int:
    """Finds length-prefixed values, and returns their total size, which `offsets` may be too narrow for."""
    total = offsets[0] = 0
    for i in range(len(pos)):
        at = size = 0
        if live[i] and pos[i] <= end[i]:
            size, at = _varint(data, pos[i])
            if size < 0 or size > end[i] - at:
                pos[i] = fault + (TRUNCATED if at > end[i] else LENGTH)
                at = size = 0
            else:
                pos[i] = at + size
        starts[i] = at
        total += size
        offsets[i + 1] = total
    return total


@kernel
def gather(data: Vector, starts: Vector, offsets: Vector, out: Vector) -> None:
    """Lays spans end to end. `out` needs SLACK."""
    for i in range(len(starts)):
        at, to = starts[i], offsets[i]
        size = offsets[i + 1] - to
        if size <= 16 and at + 16 <= len(data):
            store_word(out, to, load_word(data, at))
            store_word(out, to + 8, load_word(data, at + 8))
        else:
            copy_bytes(out, to, data, at, size)


@inlined
def _breaks_utf8(third: int, second: int, last: int, byte: int) -> bool:
    """Judges a byte by the three before it. Having no state and no branch, a loop of this becomes SIMD."""
    continues = (last >= 0xC0) | (second >= 0xE0) | (third >= 0xF0)
    overlong = ((byte & 0xFE) == 0xC0) | ((last == 0xE0) & (byte < 0xA0)) | ((last == 0xF0) & (byte < 0x90))
    no_character = (byte > 0xF4) | ((last == 0xED) & (byte > 0x9F)) | ((last == 0xF4) & (byte > 0x8F))
    return (continues ^ ((byte & 0xC0) == 0x80)) | overlong | no_character


@inlined
def _is_utf8(text: Vector, start: int, stop: int) -> bool:
    broken = False
    third = second = last = 0
    for at in range(start, min(start + 3, stop)):
        byte = load_byte(text, at)
        broken |= _breaks_utf8(third, second, last, byte)
        third, second, last = second, last, byte
    for at in range(start, stop - 3):
        broken |= _breaks_utf8(
            load_byte(text, at), load_byte(text, at + 1), load_byte(text, at + 2), load_byte(text, at + 3)
        )
    if stop - start > 3:
        third, second, last = load_byte(text, stop - 3), load_byte(text, stop - 2), load_byte(text, stop - 1)
    return not (broken | _breaks_utf8(third, second, last, 0))


@kernel
def check_utf8(pos: Vector, fault: int, text: Vector, offsets: Vector) -> None:
    # If the whole is valid and no value starts inside a character, each value is valid.
    total = offsets[len(pos)]
    valid = _is_utf8(text, 0, total)
    for i in range(len(pos)):
        if offsets[i] < total and load_byte(text, offsets[i]) & 0xC0 == 0x80:
            valid = False
    if not valid:
        for i in range(len(pos)):
            if not _is_utf8(text, offsets[i], offsets[i + 1]):
                pos[i] = fault + UTF8


@kernel
def widen_decimals(
    pos: Vector, fault: int, raw: Vector, offsets: Vector, limits: Vector, out: Vector
) -> None:
    """From big-endian of any length to little-endian. `limits` holds the highest and the lowest value."""
    width = limits.shape[1]
    for i in range(len(pos)):
        start, stop = offsets[i], offsets[i + 1]
        negative = load_byte(raw, start) >> 7 if start < stop else 0
        excess = 0  # over the limit, in the most significant byte that differs
        for k in range(width):
            byte = load_byte(raw, stop - 1 - k) if k < stop - start else negative * 0xFF
            out[i * width + k] = byte
            if byte != limits[negative, k]:
                excess = byte - limits[negative, k]
        fits = excess >= 0 if negative else excess <= 0
        for at in range(start, stop - width):
            fits &= load_byte(raw, at) == negative * 0xFF
        if not fits and pos[i] < FAILED:
            pos[i] = fault + DIGITS


@kernel
def check_keys(pos: Vector, fault: int, maps: Vector, text: Vector, keys: Vector, table: Vector) -> None:
    """Fails maps that repeat a key. `table` is all -1, a power of two long, and far longer than any map."""
    for i in range(len(pos)):
        for key in range(maps[i], maps[i + 1]):
            start, size = keys[key], keys[key + 1] - keys[key]
            slot = size
            for at in range(start, start + size):
                slot = (slot ^ load_byte(text, at)) * 0x2545F4914F6CDD1D
            slot = (slot >> 32) & (len(table) - 1)
            while table[slot] >= maps[i] and pos[i] < FAILED:  # lower entries are left from earlier maps
                other, same = keys[table[slot]], 0
                if keys[table[slot] + 1] - other == size:
                    while same < size and load_byte(text, other + same) == load_byte(text, start + same):
                        same += 1
                    if same == size:
                        pos[i] = fault + REPEATED_KEY
                slot = (slot + 1) & (len(table) - 1)
            table[slot] = key


@inlined
def _block(data: Vector, at: int) -> tuple[int, int]:
    """How many items the next block of an array or map holds, and where they start."""
    count, at = _varint(data, at)
    if count < 0:
        return -max(count, -FAILED), _varint(data, at)[1]
    return count, at


@inlined
def _skip(data: Vector, at: int, end: int, program: Vector, stack: Vector, spare: int) -> tuple[int, int]:
    """Passes over one value. Returns the position after it, or FAILED plus a reason, and what is left of
    `spare`, the allowance for items that take no bytes."""
    step = depth = 0
    while at <= end:
        action, argument = program[step, 0], program[step, 1]
        step += 1
        if action <= SIZED or action == UNION:
            value, at = _varint(data, at)
            if action == SIZED and at <= end:
                if value < 0 or value > end - at:
                    return FAILED + LENGTH, spare
                at += value
            elif action == UNION and at <= end:
                if value < 0 or value >= argument:
                    return FAILED + BRANCH, spare
                step = program[step + value, 1]
        elif action == RETURN:
            if depth == 0:
                return at, spare
            depth -= 1
            step = stack[depth]
        elif action == FIXED:
            at += argument
        elif action == JUMP:
            step = argument
        elif action == NEXT:
            stack[depth - 1] -= 1
            more = stack[depth - 1] > 0
            step, depth = (argument + 1, depth) if more else (argument, depth - 1)
        elif depth == len(stack):
            return FAILED + DEPTH, spare
        elif action == CALL:
            stack[depth] = step
            step, depth = argument, depth + 1
        else:
            count, at = _block(data, at)
            if count == 0:
                step = argument
            elif count > (end - at if action == BLOCK else spare):
                return FAILED + COUNT, spare
            elif action == BLOCK:
                stack[depth] = count
                depth += 1
            else:
                step, spare = step - 1, spare - count
    return FAILED + TRUNCATED, spare


@kernel
def skip_values(
    data: Vector, pos: Vector, end: Vector, live: Vector, fault: int, program: Vector, stack: Vector
) -> None:
    for i in range(len(pos)):
        if live[i] and pos[i] <= end[i]:
            at, _ = _skip(data, pos[i], end[i], program, stack, MAX_WEIGHTLESS + end[i] - pos[i])
            pos[i] = at if at < FAILED else at - FAILED + fault


@kernel
def split_records(data: Vector, program: Vector, stack: Vector, offsets: Vector) -> None:
    """Finds where records end when they lie back to back, from `offsets[0]` on."""
    for i in range(len(offsets) - 1):
        at = offsets[i]
        if at < FAILED:
            at, _ = _skip(data, at, len(data), program, stack, MAX_WEIGHTLESS + len(data))
        offsets[i + 1] = at


@kernel
def read_items(
    data: Vector,
    pos: Vector,
    end: Vector,
    live: Vector,
    fault: int,
    program: Vector,
    stack: Vector,
    first: int,
    offsets: Vector,
    items: Vector,
) -> int:
    """Finds where the items of arrays or maps start and end, and notes that in the two rows of `items`.

    Begins with message `first` and returns the one it stopped at, early if `items` is full. Items that take
    no bytes are only counted.
    """
    weightless = program[0, 0] == RETURN
    for i in range(first, len(pos)):
        at, total = pos[i], offsets[i]
        spare = MAX_WEIGHTLESS + end[i] - at
        while live[i] and at <= end[i]:
            count, at = _block(data, at)
            if at > end[i]:
                at = FAILED + TRUNCATED
            elif count == 0:
                break
            elif count > (spare if weightless else end[i] - at):
                at = FAILED + COUNT
            elif weightless:
                total, spare = total + count, spare - count
            elif total + count > items.shape[1]:
                return i
            else:
                last = total + count
                while total < last and at < FAILED:
                    items[0, total] = at
                    at, spare = _skip(data, at, end[i], program, stack, spare)
                    items[1, total] = at
                    total += 1
        offsets[i + 1] = total if at < FAILED else offsets[i]
        if pos[i] < FAILED:
            pos[i] = at if at < FAILED else at - FAILED + fault
    return len(pos)
