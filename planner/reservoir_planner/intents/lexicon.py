"""Word lists that tell a column's content when its name does not. Each is loaded when first asked."""

import threading
from collections.abc import Callable
from functools import cache


def _begins_with_given_name(value: str) -> bool:
    """Also for `Dr. Ann Lee` and `Lee, Ann`."""
    from probablepeople.gender import gender_names

    words = value.casefold().replace(".", " ").replace(",", " ").split()
    later = "," in value or words[:1] in (["mr"], ["mrs"], ["ms"], ["dr"], ["miss"])
    return any(word in gender_names for word in words[: 3 if later else 1])


@cache
def _cities() -> frozenset[str]:
    import zipcodes

    return frozenset(place["city"].casefold() for place in zipcodes.list_all())


@cache
def load_beforehand() -> None:
    """On a thread, for a caller who is about to need them."""
    threading.Thread(target=lambda: [is_listed("") for is_listed in WORD_LISTS.values()]).start()


WORD_LISTS: dict[str, Callable[[str], bool]] = {
    "given names": _begins_with_given_name,
    "cities": lambda value: value.casefold() in _cities(),
}
