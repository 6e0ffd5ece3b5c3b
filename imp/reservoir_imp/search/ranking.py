"""The order of the best matches, whichever engine found them."""

from collections.abc import Mapping, Sequence

from reservoir_imp.search.vectors import Vector


def rank(
    lexical: Sequence[float],
    bags: Sequence[Mapping[str, int]],
    words: int,
    asked: Vector | None,
    vectors: Sequence[Vector | None],
) -> list[float]:
    return [score / (max(lexical) or 1) for score in lexical]
