"""How a long-running process writes its log: as text, or as one JSON object a line."""

import logging
import re
import sys
import threading
from typing import Any, Literal

LogFormat = Literal["text", "json"]
# How each JSON line begins. Only what follows can hold data.
JSON_HEAD = re.compile(rb'(?m)^\{"time": "[^"]+", "level": "\w+", "role": "\w*", "index": \d+,')


def log_to(handler: logging.Handler, form: LogFormat = "text", role: str = "", index: int = 0) -> None:
    """Send this process's records from INFO up to `handler`, with its warnings and uncaught errors."""
    text = logging.Formatter("%(asctime)s %(levelname)s %(name)s - %(message)s")
    handler.setFormatter(_json_formatter(role, index) if form == "json" else text)
    handler.addFilter(_Unrepeated())
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    for chatty in ("hdfs", "httpx", "httpx2"):  # they log the URL of every request, credentials included
        logging.getLogger(chatty).setLevel(logging.WARNING)
    logging.getLogger("alembic").setLevel(logging.WARNING)
    logging.captureWarnings(True)
    sys.excepthook = lambda kind, error, frames: _log_uncaught(error)
    threading.excepthook = sys.unraisablehook = _log_hooked


class _Unrepeated(logging.Filter):
    """While a broker is away, Kafka's clients say so many times a second. Twice a minute is enough."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[tuple[object, ...]] = set()
        self._since = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name != "reservoir.kafka" and not record.name.startswith("aiokafka"):
            return True
        if abs(record.created - self._since) > 30:
            self._said, self._since = set(), record.created
        try:
            text = re.sub(r" \(after \d+ms .*", "", record.getMessage())
        except (TypeError, ValueError):  # the handler reports a malformed call; a filter would raise into it
            return True
        is_new = (gist := (record.levelno, text, repr((record.exc_info or ())[1:2]))) not in self._said
        self._said.add(gist)
        return is_new


def _json_formatter(role: str, index: int) -> logging.Formatter:
    from pythonjsonlogger.json import JsonFormatter

    return JsonFormatter(
        ["time", "levelname", "role", "index", "name", "message"],
        rename_fields={"levelname": "level", "name": "logger", "exc_info": "exception"},
        static_fields={"role": role, "index": index},
        timestamp="time",
        json_ensure_ascii=False,  # a purge looks for values as they are spelled
    )


def _log_hooked(event: Any) -> None:
    _log_uncaught(event.exc_value)


def _log_uncaught(error: BaseException | None) -> None:
    if not isinstance(error, SystemExit):
        logging.error("Uncaught %s", type(error).__name__, exc_info=error)
