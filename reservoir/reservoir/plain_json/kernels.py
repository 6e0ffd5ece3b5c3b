"""The compiled loops that check JSON and find their way through it.

Each value becomes a token: one entry of `kinds` and one row of `table`. Token 0 is null, and stands for every
absent value. In `text` a zero byte follows each message. JSON allows none, so every loop stops there.
"""

from reservoir.avro.buffers import Vector
from reservoir.avro.jit import copy_bytes, inlined, kernel, load_byte, load_word, trailing_zeros

# A kind is the set of types that can hold the value, so `&` finds the types that several values can share.
BOOLEAN, LONG, DOUBLE, STRING, OBJECT, ARRAY, DIGITS = (1 << bit for bit in range(7))
INTEGER = LONG | DOUBLE
NULL = 127
EXTREME = 128  # a double, or DIGITS if it overflows; the caller of `scan` decides

# The columns of `table`. VALUE holds an integer, a boolean, a container's first child, or whether a string
# has escapes. NEXT is the following sibling.
START, END, VALUE, NEXT, KEY, KEY_END = range(6)

VALID, SYNTAX, UTF8, SURROGATE, TRAILING, TOO_DEEP, EMPTY = range(7)
MAX_NESTING = 500
SLACK = 16  # spare bytes after `text`, which is read in whole words

_QUOTE, _BACKSLASH, _COMMA, _COLON, _MINUS, _PLUS, _POINT, _ZERO, _BRACE, _BRACKET = b'"\\,:-+.0{['
_B, _E, _F, _N, _R, _T, _U, _SLASH = b"befnrtu/"
_TRUE, _FALSE, _NULL, _BOM, _SCHEMA, _PAYLOAD = (
    int.from_bytes(word, "little")
    for word in (b"true", b"false", b"null", b"\xef\xbb\xbf", b"schema", b"payload")
)
_ONES = 0x0101010101010101
_SCRAMBLE = 0x2545F4914F6CDD1D
_HIGH_BITS = ~0x7F7F7F7F7F7F7F7F


@inlined
def _prefix(text: Vector, at: int, size: int) -> int:
    """Up to seven bytes as one number."""
    return load_word(text, at) & ((1 << 8 * size) - 1)


@inlined
def _same(text: Vector, left: int, right: int, size: int) -> bool:
    while size >= 8:
        if load_word(text, left) != load_word(text, right):
            return False
        left, right, size = left + 8, right + 8, size - 8
    return _prefix(text, left, size) == _prefix(text, right, size)


@inlined
def _past_space(text: Vector, at: int) -> int:
    byte = load_byte(text, at)
    while byte <= 0x20 and (byte == 0x20 or byte == 0x0A or byte == 0x0D or byte == 0x09):
        at += 1
        byte = load_byte(text, at)
    return at


@inlined
def _code_unit(text: Vector, at: int) -> int:
    """The number in the `\\uXXXX` at `at`, or -1."""
    if load_byte(text, at) != _BACKSLASH or load_byte(text, at + 1) != _U:
        return -1
    unit = 0
    for place in range(at + 2, at + 6):
        byte = load_byte(text, place)
        if not (0 <= byte - _ZERO <= 9 or 0x61 <= byte | 0x20 <= 0x66):
            return -1
        unit = unit << 4 | (byte & 15) + 9 * (byte >> 6)
    return unit


@kernel
def _escape(text: Vector, at: int) -> tuple[int, int]:
    """The code point that an escape stands for, or minus a fault; and the escape's length."""
    byte = load_byte(text, at + 1)
    if byte in (_QUOTE, _BACKSLASH, _SLASH):
        return byte, 2
    for letter, point in ((_N, 10), (_T, 9), (_R, 13), (_B, 8), (_F, 12)):
        if byte == letter:
            return point, 2
    high = _code_unit(text, at)
    if high < 0:
        return -SYNTAX, 0
    if not 0xD800 <= high < 0xE000:
        return high, 6
    low = _code_unit(text, at + 6)
    if high >= 0xDC00 or not 0xDC00 <= low < 0xE000:
        return -SURROGATE, 0
    return 0x10000 + ((high & 0x3FF) << 10 | low & 0x3FF), 12


@inlined
def _utf8_size(word: int) -> int:
    """The length of the multi-byte character that starts `word`, or 0 if it is ill-formed."""
    lead, second = word & 0xFF, word >> 8 & 0xFF
    if word & 0xC0E0 == 0x80C0:
        return 2 if lead >= 0xC2 else 0
    if word & 0xC0C0F0 == 0x8080E0:
        point = (lead & 15) << 12 | (second & 63) << 6
        return 3 if point >= 0x800 and not 0xD800 <= point < 0xE000 else 0
    plane = (lead & 7) << 2 | second >> 4 & 3
    return 4 if word & 0xC0C0C0F8 == 0x808080F0 and 1 <= plane <= 16 else 0


@inlined
def _string(text: Vector, at: int) -> tuple[int, int, bool]:
    """From an opening quote: the fault, the position after the string, and whether it has escapes."""
    at, escaped = at + 1, False
    while True:
        word = load_word(text, at)
        low = word & ~_HIGH_BITS  # below, the first control, quote or backslash borrows and sets its high bit
        quotes, backslashes = low ^ _QUOTE * _ONES, low ^ _BACKSLASH * _ONES
        special = (word | (low - 0x20 * _ONES) | (quotes - _ONES) | (backslashes - _ONES)) & _HIGH_BITS
        if not special:
            at += 8
            continue
        at += trailing_zeros(special) >> 3
        byte = load_byte(text, at)
        if byte == _QUOTE:
            return VALID, at + 1, escaped
        if byte == _BACKSLASH:
            point, size = _escape(text, at)
            if point < 0:
                return -point, at, False
            escaped = True
        else:
            size = _utf8_size(load_word(text, at))
            if not size:
                return SYNTAX if byte < 0x20 else UTF8, at, False
        at += size


@kernel
def _unescape(text: Vector, at: int, end: int, out: Vector, to: int) -> int:
    """Writes the characters of a checked string at `to`, and returns the position after them."""
    while at < end:
        point = load_byte(text, at)
        size, following = 1, 0
        if point == _BACKSLASH:
            point, size = _escape(text, at)
            following = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
        out[to] = (0xFF80 >> following | point >> 6 * following) & 0xFF if following else point
        for place in range(following):
            out[to + following - place] = 0x80 | point >> 6 * place & 63
        at, to = at + size, to + following + 1
    return to


@inlined
def _digits(text: Vector, at: int) -> tuple[int, int]:
    """The position after a run of digits, and their value, which wraps at 64 bits."""
    value = 0
    while 0 <= load_byte(text, at) - _ZERO <= 9:
        value = value * 10 + load_byte(text, at) - _ZERO
        at += 1
    return at, value


@inlined
def _integer_kind(magnitude: int, count: int, negative: bool) -> int:
    if count <= 15:
        return INTEGER
    if count > 19 or (magnitude < 0 and not (negative and magnitude << 1 == 0)):
        return DIGITS
    return INTEGER if magnitude >> trailing_zeros(magnitude) < 1 << 53 else LONG


@inlined
def _number(text: Vector, start: int) -> tuple[int, int, int]:
    """The kind, or 0 if this is no number; the position after it; and an integer's value."""
    negative = load_byte(text, start) == _MINUS
    first = start + negative
    at, magnitude = _digits(text, first)
    count = at - first
    if count == 0 or (count > 1 and load_byte(text, first) == _ZERO):
        return 0, start, 0
    kind = _integer_kind(magnitude, count, negative)
    if load_byte(text, at) == _POINT:
        first = at + 1
        at, _ = _digits(text, first)
        kind = DOUBLE if count < 200 else EXTREME
    if at > first and load_byte(text, at) | 0x20 == _E:
        first = at + 1 + (load_byte(text, at + 1) in (_PLUS, _MINUS))
        at, _ = _digits(text, first)
        kind = DOUBLE if count < 200 and at - first < 3 else EXTREME
    return kind if at > first else 0, at, -magnitude if negative else magnitude


@inlined
def _scalar(text: Vector, at: int) -> tuple[int, int, int, int]:
    """The fault, the position after the value, its kind and its VALUE."""
    if load_byte(text, at) == _QUOTE:
        fault, at, escaped = _string(text, at)
        return fault, at, STRING, int(escaped)
    if _prefix(text, at, 4) == _NULL:
        return VALID, at + 4, NULL, 0
    if _prefix(text, at, 4) == _TRUE:
        return VALID, at + 4, BOOLEAN, 1
    if _prefix(text, at, 5) == _FALSE:
        return VALID, at + 5, BOOLEAN, 0
    kind, at, value = _number(text, at)
    return VALID if kind else SYNTAX, at, kind, value


@inlined
def _key(text: Vector, at: int, table: Vector, token: int, spare: int) -> tuple[int, int, int]:
    """The fault, the position of the key's value, and `spare`, moved past the key if it needed unescaping."""
    if load_byte(text, at) != _QUOTE:
        return SYNTAX, at, spare
    fault, after, escaped = _string(text, at)
    if fault:
        return fault, after, spare
    table[token, KEY], table[token, KEY_END] = at + 1, after - 1
    if escaped:
        table[token, KEY] = spare
        table[token, KEY_END] = spare = _unescape(text, at + 1, after - 1, text, spare)
    at = _past_space(text, after)
    if load_byte(text, at) != _COLON:
        return SYNTAX, at, spare
    return VALID, _past_space(text, at + 1), spare


@inlined
def _message(
    text: Vector, at: int, end: int, kinds: Vector, table: Vector, token: int, model: int
) -> tuple[int, int, int, int]:
    """Fills tokens from `token` on. Returns the fault, its position, the last token and the first free byte.

    A first member that repeats the container `model` shares its children. Kafka Connect's schemas are most of
    their messages, and this reads them once. While a container is open, its END holds its parent.
    """
    spare, root = end + 1, token
    parent = previous = depth = 0
    while True:
        at = _past_space(text, at)
        kinds[token], table[token, NEXT] = NULL, 0
        if kinds[parent] == OBJECT:
            fault, at, spare = _key(text, at, table, token, spare)
            if fault:
                return fault, at, token, spare
        if previous:
            table[previous, NEXT] = token
        elif parent:
            table[parent, VALUE] = token
        table[token, START], previous = at, token
        byte, size = load_byte(text, at), table[model, END] - table[model, START]
        if model and token == root + 1 and at + size <= end and _same(text, at, table[model, START], size):
            at += size
            kinds[token], table[token, END], table[token, VALUE] = kinds[model], at, table[model, VALUE]
        elif byte in (_BRACE, _BRACKET):
            if depth == MAX_NESTING:
                return TOO_DEEP, at, token, spare
            kinds[token] = OBJECT if byte == _BRACE else ARRAY
            table[token, END], table[token, VALUE] = parent, 0
            parent, previous, depth = token, 0, depth + 1
            at = _past_space(text, at + 1)
            if load_byte(text, at) != byte + 2:  # each closing bracket is its opening one plus 2
                token += 1
                continue
        else:
            fault, at, kind, value = _scalar(text, at)
            if fault:
                return fault, at, token, spare
            kinds[token], table[token, END], table[token, VALUE] = kind, at, value
        at = _past_space(text, at)
        while parent and load_byte(text, at) == (_BRACE if kinds[parent] == OBJECT else _BRACKET) + 2:
            previous, parent, depth = parent, table[parent, END], depth - 1
            table[previous, END] = at + 1
            at = _past_space(text, at + 1)
        if not parent:
            return VALID if at == end else TRAILING, at, token, spare
        if load_byte(text, at) != _COMMA:
            return SYNTAX, at, token, spare
        at, token = at + 1, token + 1


@kernel
def count_separators(data: Vector, start: int, end: int) -> int:
    """Every token but a message's first comes after one of these."""
    count = 0
    for at in range(start, end):
        byte = load_byte(data, at)
        count += (byte == _COMMA) | (byte | 0x20 == _BRACE)
    return count


@kernel
def scan(
    data: Vector, offsets: Vector, text: Vector, kinds: Vector, table: Vector, roots: Vector, faults: Vector
) -> int:
    """Gives each message its root token, or root 0 and a fault with its position. Returns the token count."""
    start, token, model = 0, 1, 0
    for i in range(len(roots)):
        end = start + offsets[i + 1] - offsets[i]
        copy_bytes(text, start, data, offsets[i], end - start)
        text[end] = 0
        first = _past_space(text, start + 3 * (_prefix(text, start, 3) == _BOM))
        fault, at, last, spare = _message(text, first, end, kinds, table, token, model)
        roots[i] = 0 if fault else token
        faults[i, 0], faults[i, 1] = EMPTY if first == end else fault, at - start
        if not fault and last > token and kinds[token + 1] == OBJECT:
            model = token + 1
        start, token = spare, last + 1
    return token


@kernel
def unwrap(text: Vector, kinds: Vector, table: Vector, roots: Vector, payloads: Vector) -> None:
    """Finds the payload of each object whose keys are `schema` and `payload`. Any other root stays."""
    for i in range(len(roots)):
        member = table[roots[i], VALUE] if kinds[roots[i]] == OBJECT else 0
        schema = payload = 0
        while member:
            size = table[member, KEY_END] - table[member, KEY]
            if size == 6 and _prefix(text, table[member, KEY], 6) == _SCHEMA:
                schema = member
            elif size == 7 and _prefix(text, table[member, KEY], 7) == _PAYLOAD:
                payload = member
            else:
                break
            member = table[member, NEXT]
        payloads[i] = payload if schema and payload and not member else roots[i]


@kernel
def list_children(table: Vector, containers: Vector, offsets: Vector, children: Vector) -> None:
    count = offsets[0] = 0
    for i in range(len(containers)):
        child = table[containers[i], VALUE]
        while child:
            if len(children):  # a first call only counts
                children[count] = child
            child, count = table[child, NEXT], count + 1
        offsets[i + 1] = count


@kernel
def number_keys(
    text: Vector, table: Vector, members: Vector, buckets: Vector, firsts: Vector, out: Vector
) -> int:
    """Numbers the distinct keys, and notes a member that has each. Stops when `firsts` is full."""
    count = 0
    for i in range(len(members)):
        key, end = table[members[i], KEY], table[members[i], KEY_END]
        size = end - key
        mixed = _prefix(text, end - (size & 7), size & 7)
        for at in range(key, end - 7, 8):
            mixed = (mixed ^ mixed >> 29) * _SCRAMBLE ^ load_word(text, at)
        bucket = ((mixed ^ mixed >> 29) * _SCRAMBLE >> 40) & len(buckets) - 1
        while buckets[bucket] >= 0:
            known = firsts[buckets[bucket]]
            if table[known, KEY_END] - table[known, KEY] == size and _same(
                text, key, table[known, KEY], size
            ):
                break
            bucket = (bucket + 1) & len(buckets) - 1
        if buckets[bucket] < 0:
            buckets[bucket], firsts[count] = count, members[i]
            count += 1
            if count == len(firsts):
                break
        out[i] = buckets[bucket]
    return count


@kernel
def place_members(offsets: Vector, members: Vector, numbers: Vector, out: Vector) -> None:
    """One row of tokens for each key. Of a repeated key the last value stays."""
    for i in range(len(offsets) - 1):
        for member in range(offsets[i], offsets[i + 1]):
            out[numbers[member], i] = members[member]


@kernel
def measure(table: Vector, tokens: Vector) -> int:
    size = 0
    for token in tokens:
        size += table[token, END] - table[token, START]
    return size


@kernel
def copy_text(
    text: Vector, kinds: Vector, table: Vector, tokens: Vector, quoted: Vector, out: Vector, offsets: Vector
) -> None:
    """Copies values as written, but of a string that is not to stay `quoted`, its characters."""
    to = offsets[0] = 0
    for i in range(len(tokens)):
        token = tokens[i]
        bare = kinds[token] == STRING and not quoted[i]
        start, end = table[token, START] + bare, table[token, END] - bare
        if bare and table[token, VALUE]:
            to = _unescape(text, start, end, out, to)
        else:
            copy_bytes(out, to, text, start, end - start)
            to += end - start
        offsets[i + 1] = to
