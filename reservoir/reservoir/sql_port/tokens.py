"""SQL as DuckDB's own tokens, so that nothing inside a string, a quoted name or a comment is ever touched."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import duckdb

_STRING = re.compile(r"'(?:[^']++|'')*+'")


@dataclass(frozen=True)
class Token:
    text: str
    gap: str = " "  # what follows it

    @property
    def word(self) -> str:
        """To compare with keywords and operators."""
        return self.text.lower()

    @property
    def name(self) -> str:
        """As PostgreSQL reads an identifier."""
        return self.text[1:-1].replace('""', '"') if self.text.startswith('"') else self.word

    @property
    def is_name(self) -> bool:
        return self.text.isidentifier() or self.text.startswith('"')

    @property
    def string(self) -> str | None:
        """The value of a plain string."""
        return self.text[1:-1].replace("''", "'") if _STRING.fullmatch(self.text) else None

    @property
    def parameter(self) -> int | None:
        return (
            int(self.text[1:])
            if self.text[:1] == "$" and self.text[1:].isdecimal() and len(self.text) < 8
            else None
        )


Tokens = Sequence[Token]
_NOTHING = Token("")


def tokens_of(sql: str) -> list[Token]:
    """Without comments. `$1` is one token."""
    data = sql.encode()
    tokens: list[Token] = []
    for (start, kind), (end, _) in pairwise([*duckdb.tokenize(sql), (len(data), None)]):
        whole = data[start:end].decode()
        text = whole.rstrip(" \t\r\n\f")
        if text.startswith(("--", "/*")):
            tokens[-1:] = [Token(last.text, last.gap or " ") for last in tokens[-1:]]
        elif kind == duckdb.token_type.numeric_const and tokens[-1:] == [Token("$", "")]:
            tokens[-1] = Token(f"${text}", whole[len(text) :])
        else:
            tokens.append(Token(text, whole[len(text) :]))
    return tokens


def written(tokens: Tokens) -> str:
    return "".join(token.text + token.gap for token in tokens).strip()


def at(tokens: Tokens, index: int) -> Token:
    return tokens[index] if 0 <= index < len(tokens) else _NOTHING


def outermost(tokens: Tokens, start: int = 0) -> Iterator[tuple[int, str]]:
    """The words outside all brackets, and the outermost brackets themselves."""
    depth = 0
    for index in range(start, len(tokens)):
        word = tokens[index].word
        depth -= word in (")", "]", "}")
        if not depth:
            yield index, word
        depth += word in ("(", "[", "{")


def closing_bracket(tokens: Tokens, opening: int) -> int:
    return next((index for index, word in outermost(tokens, opening) if word == ")"), len(tokens))


def split(tokens: Tokens, separator: str) -> list[Tokens]:
    """The parts that are not empty."""
    cuts = [-1, *(index for index, word in outermost(tokens) if word == separator), len(tokens)]
    return [part for start, end in pairwise(cuts) if (part := tokens[start + 1 : end])]
