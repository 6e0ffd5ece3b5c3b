"""The compiled loops that check JSON and find their way through it.

Each value becomes a token: one entry of `kinds` and one row of `table`. Token 0 is null, and stands for every
absent value. In `text` a zero byte follows each message. JSON allows none, so every loop stops there.
"""

from reservoir.avro.buffers import Vector
from reservoir.avro.jit import copy_bytes, inlined, kernel, load_byte, load_word
from reservoir.plain_json.scalars import (
    ARRAY,
    EMPTY,
    NULL,
    OBJECT,
    STRING,
    SYNTAX,
    TOO_DEEP,
    TRAILING,
    VALID,
    past_space,
    prefix,
    read_scalar,
    read_string,
    same,
    unescape,
)

# The columns of `table`. VALUE holds an integer, a boolean, a container's first child, or whether a string
# has escapes. NEXT is the following sibling.
START, END, VALUE, NEXT, KEY, KEY_END = range(6)

MAX_NESTING = 500
SLACK = 16  # spare bytes after `text`, which is read in whole words

_QUOTE, _COMMA, _COLON, _BRACE, _BRACKET = b'",:{['
_BOM, _SCHEMA, _PAYLOAD = (
    int.from_bytes(word, "little") for word in (b"\xef\xbb\xbf", b"schema", b"payload")
)
_SCRAMBLE = 0x2545F4914F6CDD1D


@inlined
def _key(text: Vector, at: int, table: Vector, token: int, spare: int) -> tuple[int, int, int]:
    """The fault, the position of the key's value, and `spare`, moved past the key if it needed unescaping."""
    if load_byte(text, at) != _QUOTE:
        return SYNTAX, at, spare
    fault, after, escaped = read_string(text, at)
    if fault:
        return fault, after, spare
    table[token, KEY], table[token, KEY_END] = at + 1, after - 1
    if escaped:
        table[token, KEY] = spare
        table[token, KEY_END] = spare = unescape(text, at + 1, after - 1, text, spare)
    at = past_space(text, after)
    if load_byte(text, at) != _COLON:
        return SYNTAX, at, spare
    return VALID, past_space(text, at + 1), spare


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
        at = past_space(text, at)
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
        if model and token == root + 1 and at + size <= end and same(text, at, table[model, START], size):
            at += size
            kinds[token], table[token, END], table[token, VALUE] = kinds[model], at, table[model, VALUE]
        elif byte in (_BRACE, _BRACKET):
            if depth == MAX_NESTING:
                return TOO_DEEP, at, token, spare
            kinds[token] = OBJECT if byte == _BRACE else ARRAY
            table[token, END], table[token, VALUE] = parent, 0
            parent, previous, depth = token, 0, depth + 1
            at = past_space(text, at + 1)
            if load_byte(text, at) != byte + 2:  # each closing bracket is its opening one plus 2
                token += 1
                continue
        else:
            fault, at, kind, value = read_scalar(text, at)
            if fault:
                return fault, at, token, spare
            kinds[token], table[token, END], table[token, VALUE] = kind, at, value
        at = past_space(text, at)
        while parent and load_byte(text, at) == (_BRACE if kinds[parent] == OBJECT else _BRACKET) + 2:
            previous, parent, depth = parent, table[parent, END], depth - 1
            table[previous, END] = at + 1
            at = past_space(text, at + 1)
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
        first = past_space(text, start + 3 * (prefix(text, start, 3) == _BOM))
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
            if size == 6 and prefix(text, table[member, KEY], 6) == _SCHEMA:
                schema = member
            elif size == 7 and prefix(text, table[member, KEY], 7) == _PAYLOAD:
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
        mixed = prefix(text, end - (size & 7), size & 7)
        for at in range(key, end - 7, 8):
            mixed = (mixed ^ mixed >> 29) * _SCRAMBLE ^ load_word(text, at)
        bucket = ((mixed ^ mixed >> 29) * _SCRAMBLE >> 40) & len(buckets) - 1
        while buckets[bucket] >= 0:
            known = firsts[buckets[bucket]]
            if table[known, KEY_END] - table[known, KEY] == size and same(text, key, table[known, KEY], size):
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
            to = unescape(text, start, end, out, to)
        else:
            copy_bytes(out, to, text, start, end - start)
            to += end - start
        offsets[i + 1] = to
