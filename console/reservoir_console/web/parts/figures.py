"""Numbers and times, as all pages write them. Times are in UTC, as they are in queries."""

from datetime import UTC, datetime

_SPANS = (("day", 86400), ("hour", 3600), ("minute", 60))


def number(value: float) -> str:
    """A whole number in full, and any other to four digits or to its point."""
    return (
        f"{value:,}" if isinstance(value, int) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    )


def count(amount: int, noun: str, plural: str = "") -> str:
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60:,} h {minutes % 60} min"


def moment(time: datetime) -> str:
    """A time without a zone is taken for UTC."""
    return f"{_in_utc(time):%Y-%m-%d %H:%M:%S} UTC"


def ago(time: datetime) -> str:
    """As `3 hours ago` or `in 2 days`."""
    seconds = (datetime.now(UTC) - _in_utc(time)).total_seconds()
    for unit, length in _SPANS:
        if amount := int(abs(seconds) // length):
            return f"{count(amount, unit)} ago" if seconds > 0 else f"in {count(amount, unit)}"
    return "just now" if seconds > -1 else "within a minute"


def _in_utc(time: datetime) -> datetime:
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
