"""Keeping a config's secrets, those inside URLs included, out of everything that is shown."""

import re
from collections.abc import Collection, Mapping
from urllib.parse import quote, unquote

from reservoir.keys import BadKeys, Keys, Secret
from reservoir.providers import REFERENCE
from reservoir_connectors.classes import find_class

HIDDEN = "[hidden]"
Spans = list[tuple[int, int]]  # where the secrets lie in a value, in order and without overlap
_WORDS = (
    r"password|passwd|pwd|passphrase|secret|token|credential|api[._-]?key|access[._-]?key|private[._-]?key"
)
_SECRET_KEY = re.compile(
    rf"(?:{_WORDS}|jaas\.config|user\.info|keystore\.key|license|authorization|\.salt)s?(?:[._]\w*(?:key|id))?$",
    re.IGNORECASE,
)
_IN_URL = [
    re.compile(r"://[^/:@\s]*:(?!\d+[/?;,])(\S+?)@(?=[^@/]*(?:[/?,]|$))"),  # scheme://user:password@host
    re.compile(r"://[^/:@\s]*:(?!\d+[/?;,])((?:(?!://)[^?])+)@"),  # the same, where it holds `@` and `/`
    re.compile(r"jdbc:oracle:\w+:[^/@]+/(.+)@"),
    re.compile(rf"[?&;:,(][\w.-]*(?:{_WORDS})\w*=(\{{.*?\}}(?=;|$)|[^&;]+)", re.IGNORECASE),
]


def is_secret_key(key: str) -> bool:
    """Whether its name alone says so."""
    return bool(_SECRET_KEY.search(key))


def secrets_of(keys: Mapping[str, str]) -> set[str]:
    """Each secret in the spellings that a driver's message may use."""
    found = {keys[key][start:stop] for key, spans in _secret_spans(keys).items() for start, stop in spans}
    found |= {secret.partition(":")[2] for secret in found}  # from `user:password`
    return {
        spelled.strip() for one in found for spelled in (one, unquote(one), quote(one, ""), repr(one)[1:-1])
    } - {""}


def hide(text: str, secrets: Collection[str]) -> str:
    """A very short secret is hidden only as a whole word, or nothing would be left to read."""
    shapes = [
        re.escape(one) if len(one) > 3 else rf"(?<!\w){re.escape(one)}(?!\w)"
        for one in sorted(secrets, key=len, reverse=True)
    ]
    return re.sub("|".join([re.escape(HIDDEN), *shapes]), HIDDEN, text)


def masked(keys: Mapping[str, str]) -> dict[str, str]:
    """A config that may be shown. References to providers stay, since they hold no secret."""
    return {key: _masked(keys[key], spans) for key, spans in _secret_spans(keys).items()}


def unmasked(keys: Mapping[str, str], stored: Mapping[str, str]) -> dict[str, str]:
    """Put back the stored value of each key that came back as `masked` showed it."""
    shown = masked(stored)
    restored = {key: stored[key] if shown.get(key) == value else value for key, value in keys.items()}
    if lacking := [key for key, value in restored.items() if HIDDEN in value]:
        raise BadKeys(dict.fromkeys(lacking, f"holds {HIDDEN} in place of a secret. Write the secret out."))
    return restored


def _masked(value: str, spans: Spans) -> str:
    for start, stop in reversed(spans):
        if not REFERENCE.fullmatch(value[start:stop].strip()):
            value = value[:start] + HIDDEN + value[stop:]
    return value


def _secret_spans(keys: Mapping[str, str]) -> dict[str, Spans]:
    declared = _declared(keys.get("connector.class", "").strip())
    return {key: _spans(value, key in declared or is_secret_key(key)) for key, value in keys.items()}


def _declared(class_name: str) -> set[str]:
    """The keys that a class types as `Secret`, whatever they are called."""
    try:
        known = find_class(class_name)[2].KEYS
    except BadKeys:
        return set()
    definitions = known.definitions if isinstance(known, Keys) else ()
    return {name for one in definitions if one.type is Secret for name in one.names}


def _spans(value: str, is_secret: bool) -> Spans:
    if is_secret:
        return [(0, len(value))] if value.strip() else []
    spans: Spans = []
    for start, stop in sorted(match.span(1) for shape in _IN_URL for match in shape.finditer(value)):
        if spans and start <= spans[-1][1]:
            start, stop = spans[-1][0], max(spans.pop()[1], stop)
        spans.append((start, stop))
    return spans
