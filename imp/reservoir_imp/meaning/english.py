"""How common words are in everyday language, against which a text's own words stand out."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from itertools import chain

from reservoir_imp.meaning.words import STOP_WORDS, is_meaningful, stem, terms

RAREST = 1e-6  # the list of words ends here
OTHER_LANGUAGES = (
    "ar",
    "cs",
    "da",
    "de",
    "es",
    "fi",
    "fr",
    "hi",
    "it",
    "nl",
    "pl",
    "pt",
    "ru",
    "sv",
    "tr",
    "uk",
)
# Things of which organisations keep records, and for which people and schemas often use different words.
_ALIKE = """
customer client buyer, employee staff worker personnel, supplier vendor, shop store, company firm business,
product item article goods, invoice bill, price cost, salary wage pay, revenue sales turnover, order purchase,
stock inventory, quantity qty, amount amt, department dept, account acct, transaction txn, country nation,
city town, population inhabitants residents, location place site, phone telephone, zip postcode, sex gender,
birth born dob, person people, student pupil, teacher instructor lecturer, doctor physician, drug medicine,
car vehicle automobile, plane aircraft airplane, airline carrier, ship vessel, trip journey, film movie,
author writer, song track, game match, delay late, error failure fault, rain precipitation, death died killed
"""
_CONTINENTS = "Africa Antarctica Asia Europe Oceania"
_LANGUAGES = """
Arabic Bengali Chinese Dutch English French German Hindi Italian Japanese Korean Portuguese Russian Spanish Turkish
"""


@cache
def _words() -> dict[str, float]:
    from wordfreq import get_frequency_dict

    return get_frequency_dict("en", "small")


@cache
def _terms() -> dict[str, float]:
    shares: dict[str, float] = {}
    for word, share in _words().items():
        term = stem(word)
        shares[term] = shares.get(term, RAREST) + share
    return shares


@cache
def _by_start() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for word in filter(is_meaningful, _words()):
        found.setdefault(word[:3], []).append(word)
    return found


def frequency(term: str) -> float:
    """The share of English text that has this stem."""
    return _terms().get(term, RAREST)


@cache
def synonyms(term: str) -> tuple[str, ...]:
    return tuple(other for group in map(terms, _ALIKE.split(",")) if term in group for other in group)


@cache
def kinds_of_names() -> dict[str, str]:
    """For the term of a well-known name, that of a column which would hold it: France is a country."""
    table = (files("tzdata.zoneinfo") / "iso3166.tab").read_text(encoding="utf-8")
    countries = [line[3:] for line in table.splitlines() if line[0] != "#" and line[3:].isalpha()]
    names = {"country": " ".join(countries), "continent": _CONTINENTS, "language": _LANGUAGES}
    return {term: stem(kind) for kind, text in names.items() for term in terms(text)}


@cache
def parts(word: str) -> tuple[str, ...]:
    """The two words that were run together in `tailnum` or `birthdate`, or nothing."""
    known = _words()
    if len(word) < 6 or word in known:
        return ()
    cuts = ((word[:at], word[at:]) for at in range(2, len(word) - 1))
    chance, best = max((known.get(cut[0], 0) * known.get(cut[1], 0), cut) for cut in cuts)
    return best if chance > 1e-10 else ()


@cache
def completions(word: str) -> tuple[str, ...]:
    """The stems of what `dep` or `precip` may be short for. A common word is short for nothing."""
    if _words().get(word, 0) > 1e-5:
        return ()
    longer = (full for full in _by_start().get(word[:3], ()) if full.startswith(word))
    return tuple(sorted(set(map(stem, longer)) - {stem(word)}))


def foreign_stop_words(counts: Mapping[str, int]) -> frozenset[str]:
    """The commonest words of a text's language, if that is not English."""

    def covered(commonest: frozenset[str]) -> int:
        return sum(counts[word] for word in counts.keys() & commonest)

    total = sum(counts.values())
    if covered(STOP_WORDS) >= 0.25 * total or covered(_commonest("en", 10_000)) >= 0.75 * total:
        return frozenset()
    best = max(map(_commonest, OTHER_LANGUAGES), key=covered)
    return best if covered(best) > max(covered(STOP_WORDS), 0.15 * total) else frozenset()


@cache
def _commonest(language: str, count: int = 150) -> frozenset[str]:
    from wordfreq import available_languages, read_cBpack

    by_frequency = read_cBpack(available_languages("small")[language])  # unlike the others, it keeps no copy
    return frozenset(list(chain.from_iterable(by_frequency))[:count])
