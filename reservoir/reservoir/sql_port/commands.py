"""The statements that are not queries: settings, transactions and cursors."""

import re
from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from reservoir.sql_port.failures import Refusal, read_only
from reservoir.sql_port.portals import Portal
from reservoir.sql_port.session import Call, Session
from reservoir.sql_port.tokens import Tokens, at, outermost, split, written

_WRITES = {
    *(
        "alter",
        "analyze",
        "attach",
        "call",
        "checkpoint",
        "cluster",
        "comment",
        "create",
        "delete",
        "detach",
        "do",
    ),
    *("drop", "export", "grant", "import", "insert", "install", "load", "lock", "merge", "notify", "pragma"),
    *("reassign", "refresh", "reindex", "revoke", "truncate", "update", "vacuum"),
}
_LACKING = {"copy", "execute", "explain", "listen", "prepare"}
_PHRASES = {
    "time zone": "timezone",
    "transaction isolation level": "transaction_isolation",
    "session authorization": "session_authorization",
    "names": "client_encoding",
    "schema": "search_path",
}
_ENDINGS = ("commit", "end", "rollback", "abort")


def require_allowed(session: Session, tokens: Tokens) -> None:
    verb, words = at(tokens, 0).word, [word for _, word in outermost(tokens)]
    if session.status == b"E" and tokens and verb not in _ENDINGS:
        raise Refusal("25P02", "The current transaction is aborted. Nothing runs until ROLLBACK.")
    if verb in _WRITES or (verb == "copy" and "from" in words):
        raise read_only(verb.upper())
    if verb in ("select", "with") and "into" in words:
        raise read_only("a statement with INTO")
    if verb in _LACKING:
        raise Refusal("0A000", f"This port has no {verb.upper()}. Send a SELECT.")


def command_of(tokens: Tokens) -> Callable[[Session, Call], str] | None:
    """What runs a statement that gives no rows, and returns its tag."""
    return _COMMANDS.get(at(tokens, 0).word)


def shown(session: Session, tokens: Tokens) -> Portal | None:
    """The answer to SHOW, unless it is DuckDB's own."""
    if tokens[0].word != "show" or tokens[-1].word == "tables":
        return None
    name, values = _setting(tokens[1:])[0], session.variables.values
    if name == "all":
        return Portal(
            pa.table(
                {"name": list(values), "setting": list(values.values()), "description": [""] * len(values)}
            )
        )
    return Portal(pa.table({name: [session.variables.get(name)]}))


def fetched(session: Session, tokens: Tokens) -> tuple[Call, int | None]:
    """The cursor that FETCH or MOVE names, and how many rows it asks for. None is all."""
    words = " ".join(token.word for token in tokens[1:-1])
    if not (found := re.fullmatch(r"(?:next|forward)? ?(all|\d{1,18})? ?(?:from|in)?", words)):
        raise Refusal("55000", "A cursor can only go forward. Ask for NEXT, ALL or a number of rows.")
    return session.call(tokens[-1].name), None if found[1] == "all" else int(found[1] or 1)


def _setting(tokens: Tokens) -> tuple[str, Tokens]:
    """A setting's name, and what follows it."""
    for phrase, name in _PHRASES.items():
        words = phrase.split()
        if [token.word for token in tokens[: len(words)]] == words:
            return name, tokens[len(words) :]
    end = 1
    while at(tokens, end).word == ".":
        end += 2
    return "".join(token.name for token in tokens[:end]).lower(), tokens[end:]


def _set(session: Session, call: Call) -> str:
    scope = at(call.tokens, 1).word
    scoped = scope in ("session", "local") and at(call.tokens, 2).word != "authorization"
    name, rest = _setting(call.tokens[1 + scoped :])
    if name in ("transaction", "characteristics", "constraints"):
        return "SET"
    if not (items := split(rest[at(rest, 0).word in ("=", "to") :], ",")):
        raise Refusal("42601", "SET needs a name and a value, as in `SET statement_timeout = '5s'`.")
    value = ", ".join(written(item) if item[0].string is None else item[0].string for item in items)
    variables = session.variables
    if scope != "local":
        session.after_commit.pop(name, None)
    elif session.status == b"I":
        return "SET"
    elif variables.has(name):
        session.after_commit.setdefault(name, variables.get(name))
    variables.set(name, None if written(items[0]).lower() == "default" else value)
    return "SET"


def _reset(session: Session, call: Call) -> str:
    name = _setting(call.tokens[1:])[0]
    if name == "all":
        session.variables.reset()
    else:
        session.variables.set(name, None)
    return "RESET"


def _begin(session: Session, call: Call) -> str:
    if session.status == b"I":
        session.status, session.savepoints = b"T", [("", dict(session.variables.values))]
    return "BEGIN"


def _end(session: Session, call: Call) -> str:
    words = [token.word for token in call.tokens]
    if "to" in words:
        del session.savepoints[_savepoint_index(session, call) + 1 :]
        session.status, session.variables.values = b"T", dict(session.savepoints[-1][1])
        return "ROLLBACK"
    kept = words[0] in ("commit", "end") and session.status != b"E"
    if kept:
        session.variables.values |= session.after_commit
    elif session.savepoints:
        session.variables.values = session.savepoints[0][1]
    session.status, session.savepoints, session.after_commit = b"I", [], {}
    session.close(held_too=False)
    if words[-2:] == ["and", "chain"]:
        _begin(session, call)
    return "COMMIT" if kept else "ROLLBACK"


def _savepoint(session: Session, call: Call) -> str:
    if session.status == b"I":
        raise Refusal("25P01", "A savepoint needs a transaction. Run BEGIN first.")
    session.savepoints.append((call.tokens[-1].name[:255], dict(session.variables.values)))
    del session.savepoints[1:-1000]  # some drivers set one for each statement, and release none
    return "SAVEPOINT"


def _release(session: Session, call: Call) -> str:
    del session.savepoints[_savepoint_index(session, call) :]
    return "RELEASE"


def _savepoint_index(session: Session, call: Call) -> int:
    name = call.tokens[-1].name
    if found := [index for index, (own, _) in enumerate(session.savepoints) if index and own == name]:
        return found[-1]
    raise Refusal("3B001", f'There is no savepoint "{name}".')


def _declare(session: Session, call: Call) -> str:
    words = [token.word for token in call.tokens]
    if "for" not in words[3:-1]:
        raise Refusal("42601", "Write `DECLARE name CURSOR FOR SELECT ...`.")
    start = words.index("for", 3) + 1
    held = words[start - 3 : start - 1] == ["with", "hold"]
    if session.status == b"I" and not held:
        raise Refusal("25P01", "A cursor needs a transaction, or WITH HOLD.")
    cursor = replace(call, held=held, formats=[1] * ("binary" in words[2:start]))
    session.open(name := call.tokens[1].name, cursor)
    try:
        cursor.portal = session.start(call, call.tokens[start:])
        _ = cursor.portal.columns  # a mistake in the query is told now
    except Exception:
        session.close_call(name)
        raise
    return "DECLARE CURSOR"


def _move(session: Session, call: Call) -> str:
    cursor, count = fetched(session, call.tokens)
    if portal := cursor.portal:
        session.require_rights(portal)
    return f"MOVE {sum(map(len, portal.rows(count, [False] * len(portal.columns)))) if portal else 0}"


def _close(session: Session, call: Call) -> str:
    if call.tokens[-1].word == "all":
        session.close()
    else:
        session.call(name := call.tokens[-1].name)
        session.close_call(name)
    return "CLOSE CURSOR"


def _deallocate(session: Session, call: Call) -> str:
    if call.tokens[-1].word == "all":
        session.statements.clear()
        return "DEALLOCATE ALL"
    session.statements.pop(call.tokens[-1].name, None)
    return "DEALLOCATE"


def _discard(session: Session, call: Call) -> str:
    if call.tokens[-1].word == "all":
        session.close()
        session.statements.clear()
        session.variables.reset()
    return f"DISCARD {call.tokens[-1].word.upper()}"


_COMMANDS: dict[str, Callable[[Session, Call], str]] = {
    "set": _set,
    "reset": _reset,
    "begin": _begin,
    "start": _begin,
    **dict.fromkeys(_ENDINGS, _end),
    "savepoint": _savepoint,
    "release": _release,
    "declare": _declare,
    "move": _move,
    "close": _close,
    "deallocate": _deallocate,
    "discard": _discard,
    "unlisten": lambda session, call: "UNLISTEN",
}
