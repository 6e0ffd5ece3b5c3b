"""Works on many columns of dictionary-encoded text at once, so that each distinct value is read once."""

from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa

from reservoir_connectors.files.rules import Rule


def distinct_names(header: Sequence[str]) -> list[str]:
    """The names as written, with new ones for blanks and repeats."""
    taken, used = set(header), set()
    names = []
    for number, written in enumerate(header, 1):
        name = written if written.strip() else f"column_{number}"
        if name != written or name in used:
            stem, copy = name, 1
            while name in taken:
                copy += 1
                name = f"{stem}_{copy}"
        taken.add(name)
        used.add(name)
        names.append(name)
    return names


def read_columns(
    columns: Sequence[pa.DictionaryArray], rules: Sequence[Rule], null_values: Sequence[str]
) -> list[pa.Array]:
    """Each column in the type of its rule."""
    alike = defaultdict(list)
    for number, rule in enumerate(rules):
        alike[rule].append(number)
    typed = {}
    for rule, numbers in alike.items():
        dictionaries = [columns[number].dictionary for number in numbers]
        values, start = rule.read(pa.concat_arrays(dictionaries), null_values), 0
        for number, dictionary in zip(numbers, dictionaries, strict=True):
            typed[number] = values.slice(start, len(dictionary)).take(columns[number].indices)
            start += len(dictionary)
    return [typed[number] for number in range(len(columns))]
