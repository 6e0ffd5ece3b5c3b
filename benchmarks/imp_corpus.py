"""Seeded two-page documents and queries, whose words are as unevenly frequent as those of real text."""

import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice, product

import numpy as np
from numpy.typing import NDArray

from reservoir_imp.meaning.words import STOP_WORDS
from reservoir_imp.model import Entry, Mention, Topic

VOCABULARY, WORDS_A_DOCUMENT = 100_000, 1000
SUBJECTS, SUBJECT_WORDS, SUBJECT_SHARE = 50, 300, 0.2
AUTHORS, DEPARTMENTS, TABLES = 2000, 20, 300
FORMATS = ("pdf", "docx", "pptx", "xlsx", "html", "md", "eml", "txt")
KINDS = ("short", "long", "typing", "phrase", "browse")


class Corpus:
    """The word of rank r has the frequency 1/r, and the commonest are stop words. A fifth belong to a subject."""

    def __init__(self, documents: int) -> None:
        self._random = np.random.default_rng(7)
        syllables = [first + second for first, second in product("bdfglmnprstv", "aeiou")]
        # Each ends in a `k`, so that no stemmer changes it and none begins another.
        made = [
            "".join(some) + "k"
            for size in (2, 3)
            for some in islice(product(syllables, repeat=size), VOCABULARY)
        ]
        short, long = made[: len(syllables) ** 2], made[len(syllables) ** 2 :]
        self.stop_words = sorted(word for word in STOP_WORDS if len(word) > 1)[:100]
        self.words = np.array(
            [*self.stop_words, *self._shuffled(short), *self._shuffled(long)][:VOCABULARY], object
        )
        self._subjects = self._random.integers(200, 20_000, (SUBJECTS, SUBJECT_WORDS))
        self.ranks = np.array([self._ranks(number) for number in range(documents)], np.int32)

    def entries(self) -> Iterator[Entry]:
        authors, tables = self._zipf(AUTHORS, (len(self.ranks), 2)), self._zipf(TABLES, (len(self.ranks), 2))
        for number, ranks in enumerate(self.ranks):
            words, department = self.words[ranks].tolist(), f"unit{number % DEPARTMENTS}"
            format = FORMATS[number % 1009 % len(FORMATS)]
            yield Entry(
                id=str(number),
                kind="document",
                title=" ".join(words[:6]),
                guard=f"folder:{department}",
                path=f"/{department}/{number}.{format}",
                text=". ".join(" ".join(words[at : at + 20]) for at in range(0, len(words), 20)),
                authors=tuple({f"Author{author}" for author in authors[number]}),
                date=datetime(2015, 1, 1, tzinfo=UTC) + timedelta(hours=number * 7919 % 100_000),
                format=format,
                department=department,
                summary=" ".join(words[:50]),
                topics=tuple(
                    Topic(f"subject{(number + step) % SUBJECTS}", 0.8 / 4**step) for step in range(2)
                ),
                mentions=tuple(Mention(f"table{table}", 1, ()) for table in set(tables[number])),
            )

    def queries(self, kind: str, count: int) -> list[str]:
        """Each is cut from a document, so that common words are asked as often as they are written."""
        chance = random.Random(kind)
        return [self._query(kind, chance) for _ in range(count)]

    def telling(self, query: str) -> list[str]:
        return [word for word in query.rstrip("?").split() if word not in self.stop_words]

    def holders(self, query: str) -> int:
        """How many documents hold any of a query's words, stop words aside."""
        wanted = np.isin(self.words.astype(str), self.telling(query))
        return int(wanted[self.ranks].any(axis=1).sum())

    def _query(self, kind: str, chance: random.Random) -> str:
        start = 20 * chance.randrange(WORDS_A_DOCUMENT // 20 - 1)
        words = self.words[self.ranks[chance.randrange(len(self.ranks)), start : start + 40]].tolist()
        first, second, third = self.telling(" ".join(words))[:3]
        return {
            "short": " ".join([first, second, third][: chance.randint(1, 3)]),
            "long": " ".join([*words[: chance.randint(10, 25)], third]) + "?",
            "typing": f"{first} {second[: chance.randint(2, 4)]}",
            "phrase": f'"{" ".join(words[: chance.randint(2, 4)])}"',
            "browse": "",
        }[kind]

    def _ranks(self, number: int) -> NDArray[np.int32]:
        general = self._zipf(VOCABULARY, (WORDS_A_DOCUMENT,))
        special = self._subjects[number % SUBJECTS][self._zipf(SUBJECT_WORDS, (WORDS_A_DOCUMENT,))]
        return np.where(self._random.random(WORDS_A_DOCUMENT) < SUBJECT_SHARE, special, general).astype(
            np.int32
        )

    def _zipf(self, size: int, shape: tuple[int, ...]) -> NDArray[np.int32]:
        return ((size + 1) ** self._random.random(shape)).astype(np.int32) - 1

    def _shuffled(self, words: list[str]) -> list[str]:
        return [words[at] for at in self._random.permutation(len(words))]
