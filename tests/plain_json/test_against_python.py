import datetime as dt
import decimal
import json
import re

import pyarrow as pa
import pytest

from avro_cases import seeded
from json_cases import agrees, decode, expected_row, outcomes, random_messages


@pytest.mark.parametrize("number", range(12))
def test_rows_agree_with_pythons_json_however_the_messages_are_batched(number):
    rng = seeded(number)
    messages = random_messages(rng, 300)
    array = pa.array(messages, rng.choice([pa.binary(), pa.large_binary()]))
    expected = [expected_row(message) for message in messages]
    assert 150 < sum(row is not None for row in expected) < 300

    for pieces in (3, 10, 100):
        cuts = sorted(rng.choices(range(301), k=pieces))
        batches = [array[start:end] for start, end in zip([0, *cuts], [*cuts, 300], strict=True)]
        found = [outcome for batch in batches for outcome in outcomes(batch)[0]]
        for message, actual, row in zip(messages, found, expected, strict=True):
            assert isinstance(actual, str) if row is None else agrees(actual, row), (message, actual)


def values(texts, kind):
    rows, _ = decode([f'{{"x":{text}}}' for text in texts], {"x": kind})
    return [None if isinstance(row, str) else row["x"] for row in rows]


@pytest.mark.parametrize(("precision", "scale"), [(1, 0), (10, 2), (5, 5), (38, 0), (38, 19), (38, 38)])
def test_decimals_are_exact_or_refused(precision, scale):
    rng = seeded(precision + scale)

    def digits(most):
        return str(rng.randrange(10 ** rng.randrange(most + 2)))

    texts = [
        rng.choice(["", "-"])
        + digits(precision - scale)
        + rng.choice(["", f".{digits(scale)}", f".{digits(scale)}000"])
        + rng.choice(["", "", f"e{rng.randrange(-40, 40)}"])
        for _ in range(2000)
    ]
    with decimal.localcontext(prec=200):
        scaled = [decimal.Decimal(text).scaleb(scale) for text in texts]
        expected = [n.scaleb(-scale) if n % 1 == 0 and abs(n) < 10**precision else None for n in scaled]

    assert values(texts, f"decimal({precision},{scale})") == expected
    assert values(map(json.dumps, texts), f"decimal({precision},{scale})") == expected


def instant(text):
    shape = r"\d{4}-\d\d-\d\d([T ]([01]\d|2[0-3]):\d\d(:\d\d([.,]\d{1,6}0*)?)?(Z|[+-]\d\d(:?[0-5]\d)?)?)?"
    try:
        time = dt.datetime.fromisoformat(text if re.fullmatch(shape, text) else "")
        return time.replace(tzinfo=time.tzinfo or dt.UTC).astimezone(dt.UTC)
    except (ValueError, OverflowError):
        return None


def test_timestamps_agree_with_pythons_datetime():
    rng, texts = seeded(0), []
    for _ in range(10_000):
        time = dt.datetime.min + dt.timedelta(microseconds=rng.randrange(315_537_897_600 * 10**6))
        text = time.isoformat(rng.choice("T "), rng.choice(["minutes", "seconds", "microseconds"]))
        text += rng.choice(["", "Z", "+05:30", "-0800", "+01", "000Z"])
        at = rng.randrange(len(text))
        texts.append(rng.choice([text, text[:at], text[:at] + rng.choice("01239:-+.,TZ") + text[at + 1 :]]))

    assert values(map(json.dumps, texts), "timestamp") == [instant(text) for text in texts]
