"""An entry as the index holds it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import itemgetter

import msgspec

from reservoir_imp.catalogue.names import read_name
from reservoir_imp.meaning.words import remembered
from reservoir_imp.model import Entry
from reservoir_imp.search.index import Record, tag
from reservoir_imp.search.terms import analysed, fold, name_key

BAG_TERMS = 80
LONGEST_VALUE = 200
TITLE_WEIGHT = 2
TITLE_MARK = "^"  # before a title's word, so that a prefix can prefer it
NO_TIME = -(2**53)
_GAP = " | "  # no term, so that no phrase spans two fields

_Indexed = tuple[
    str, str, str, tuple[str, ...]
]  # a token's sequence, other terms, spellings and telling terms
_sequence, _others, _spellings, _telling = map(itemgetter, range(4))


class Stored(msgspec.Struct, frozen=True, array_like=True):
    """What ranking needs of a match."""

    id: str
    bag: dict[str, int]  # its commonest terms
    comments: Sequence[str]
    topic: Sequence[str]  # the terms of its main one


read_stored = msgspec.json.Decoder(Stored).decode


def record_of(entry: Entry, comments: Sequence[str]) -> Record:
    facets = facet_values(entry)
    own = _own_words(entry)
    fields = [*own, *map(_tokens, (*comments, *_context(entry, facets)))]
    tokens = list(chain.from_iterable(fields))
    marked = [TITLE_MARK + word for token in map(analysed, entry.title.split()) for word in token.spellings]
    topic = list(_bag([_tokens(label) for label in facets["topic"][:1]]))
    return Record(
        text=_GAP.join(
            [*(" ".join(map(_sequence, field)) for field in fields), *filter(None, map(_others, tokens))]
        ),
        spellings=" ".join([*set(map(_spellings, tokens)), *marked]),
        tags=list(_tags(entry, facets)),
        facets=facets,
        time=int(entry.date.timestamp()) if entry.date else NO_TIME,
        stored=msgspec.json.encode(Stored(entry.id, _bag(own), comments, topic)).decode(),
    )


def bag_of(entry: Entry) -> dict[str, int]:
    return _bag(_own_words(entry))


def guard_tag(guard: str | None) -> str:
    return tag("guard", guard or "")


def value_tag(facet: str, value: str) -> str:
    """Blind to case and accents, and to the way in which a person's name is written."""
    person = read_name(value[:LONGEST_VALUE]) if facet == "author" else None
    return tag(facet, person.key if person else fold(value[:LONGEST_VALUE]))


def name_tag(kind: str, key: str) -> str:
    return tag(kind, key[:LONGEST_VALUE])


def sources_of(entry: Entry) -> list[str]:
    """A table is its own source."""
    own = [entry.id.removeprefix("table:")] if entry.kind == "table" else []
    return list(dict.fromkeys([*own, *(mention.source for mention in entry.mentions)]))


@remembered
def _indexed(token: str) -> _Indexed:
    """All in one, since looking a token up costs more than anything that is then done with it."""
    spellings, sequence, parts, wholes = found = analysed(token)
    return " ".join(sequence), " ".join(parts + wholes), " ".join(spellings + wholes), found.telling


def _tokens(text: str) -> list[_Indexed]:
    return list(map(_indexed, text.split()))


def _own_words(entry: Entry) -> list[list[_Indexed]]:
    return list(map(_tokens, (*[entry.title] * TITLE_WEIGHT, entry.text, *entry.columns)))


def _bag(fields: list[list[_Indexed]]) -> dict[str, int]:
    terms = chain.from_iterable(map(_telling, chain.from_iterable(fields)))
    return dict(Counter(terms).most_common(BAG_TERMS))


def facet_values(entry: Entry) -> dict[str, list[str]]:
    values: dict[str, Iterable[str | None]] = {
        "kind": [entry.kind],
        "author": [name.shown for name in map(read_name, entry.authors) if name],
        "date": [f"{entry.date.year:04}"] if entry.date else [],
        "format": [entry.format],
        "department": [entry.department],
        "source": sources_of(entry),
        "topic": [topic.label for topic in entry.topics],
        "status": [entry.status],
    }
    return {
        facet: list(dict.fromkeys(value[:LONGEST_VALUE] for value in some if value))
        for facet, some in values.items()
    }


def _context(entry: Entry, facets: dict[str, list[str]]) -> list[str]:
    """Words that count for an entry though its text may lack them."""
    file = (entry.path or "").rpartition("/")[2]
    return [*entry.authors, *facets["source"], file]


def _tags(entry: Entry, facets: dict[str, list[str]]) -> Iterable[str]:
    yield tag("id", entry.id)
    yield from map(guard_tag, (entry.guard, *entry.also))
    yield from (value_tag(facet, value) for facet, values in facets.items() for value in values)
    if entry.date:
        day = entry.date.date().isoformat()
        yield from (tag("date", day[:7]), tag("date", day))
    if entry.kind == "table":
        name = entry.id.removeprefix("table:")
        yield name_tag("spelt", name.lower())
        yield name_tag("table", name_key(name))
        for column in entry.columns:
            yield from (name_tag("column", name_key(prefix + column)) for prefix in ("", name))
