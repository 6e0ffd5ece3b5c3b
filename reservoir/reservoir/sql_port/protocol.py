"""Answers a signed-in client's messages, in the simple and the extended protocol."""

import struct
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from pg_mimic import messages

from reservoir.sql_port import commands
from reservoir.sql_port.failures import Fatal, Refusal, error_message, notice_message
from reservoir.sql_port.parameters import expected_type
from reservoir.sql_port.portals import Portal
from reservoir.sql_port.session import Call, Session, Statement
from reservoir.sql_port.tokens import Tokens, split, tokens_of
from reservoir.sql_port.types import TYPES
from reservoir.sql_port.wire import Wire

MESSAGE_BYTES, STATEMENT_LENGTH = 16 * 2**20, 2**20
UNREAD_SECONDS = 3600  # for which a silent client may keep a result


class Conversation:
    def __init__(self, wire: Wire, session: Session) -> None:
        self._wire, self._session = wire, session
        self._reported: dict[str, str] = {}
        self._handlers: dict[bytes, tuple[Callable[[bytes], Any], Callable[[Any], None]]] = {
            messages.QUERY: (messages.parse_query, self._query),
            messages.PARSE: (messages.parse_parse, self._parse),
            messages.BIND: (messages.parse_bind, self._bind),
            messages.DESCRIBE: (messages.parse_describe, self._describe),
            messages.EXECUTE: (messages.parse_execute, self._execute),
            messages.CLOSE: (messages.parse_close, self._close),
            messages.FLUSH: (bytes, lambda _: wire.flush()),
        }

    def run(self) -> None:
        """Until the client leaves. After an error, its messages are skipped up to the next Sync."""
        self._ready()
        failed = False
        while True:
            self._wire.be_patient(UNREAD_SECONDS if self._session.calls else None)
            tag, body = self._wire.message(MESSAGE_BYTES)
            self._wire.be_patient(UNREAD_SECONDS)
            if tag == messages.TERMINATE:
                return
            if tag != messages.SYNC and not failed:
                failed = not self._answer(tag, body)
            if tag in (messages.SYNC, messages.QUERY):
                failed = False
                self._ready()

    def _answer(self, tag: bytes, body: bytes) -> bool:
        try:
            self._dispatch(tag, body)
        except (Fatal, EOFError, ConnectionError, TimeoutError):
            raise
        except Exception as error:
            self._wire.send(error_message(error))
            self._wire.flush()
            if self._session.status == b"T":
                self._session.status = b"E"
            self._session.close_call("")
            return False
        return True

    def _dispatch(self, tag: bytes, body: bytes) -> None:
        try:
            parse, handle = self._handlers[tag]
            message = parse(body)
        except UnicodeDecodeError:
            raise
        except (LookupError, ValueError, struct.error):
            raise Fatal(
                "08P01", f"A message of type {tag.decode('latin-1')!r} is unknown or malformed."
            ) from None
        handle(message)

    def _ready(self) -> None:
        session = self._session
        if session.status == b"I":
            session.close(held_too=False)
        for name, value in session.variables.reported().items():
            if self._reported.get(name) != value:
                self._reported[name] = value
                self._wire.send(messages.make_parameter_status(name, value))
        self._wire.send(messages.make_ready_for_query(session.status))
        self._wire.flush()

    def _query(self, sql: str) -> None:
        for tokens in _statements(sql) or [[]]:
            self._session.begin_statement()
            commands.require_allowed(self._session, tokens)
            with closing(Call(Statement(sql), tokens)) as call:
                if portal := self._portal(call):
                    if tokens[0].word == "fetch":
                        call.formats = commands.fetched(self._session, tokens)[0].formats
                    self._wire.send(_description(portal, call.formats))
                self._run(call, None)

    def _parse(self, message: Any) -> None:
        tokens = _only_statement(message.sql)
        commands.require_allowed(self._session, tokens)
        count = max((token.parameter or 0 for token in tokens), default=0)
        if count >= 2**15:
            raise Refusal("54023", f"A statement may have {2**15 - 1:,} parameters. Send an array.")
        oids = [*message.param_oids, *[0] * (count - len(message.param_oids))]
        self._session.prepare(message.statement_name, Statement(message.sql, oids))
        self._wire.send(messages.make_parse_complete())

    def _bind(self, message: Any) -> None:
        statement, values = self._statement(message.statement_name), message.params
        if len(values) != len(statement.oids):
            raise Refusal(
                "08P01", f"The statement takes {len(statement.oids)} parameters, and got {len(values)}."
            )
        tokens = _only_statement(statement.sql)
        commands.require_allowed(self._session, tokens)
        binary = _binary(message.param_format_codes, len(values))
        self._session.open(
            message.portal_name, Call(statement, tokens, values, binary, message.result_format_codes)
        )
        self._session.begin_statement()
        self._wire.send(messages.make_bind_complete())

    def _describe(self, message: Any) -> None:
        if message.kind != messages.TARGET_STATEMENT:
            call = self._session.call(message.name)
            self._wire.send(_description(self._portal(call), call.formats))
            return
        statement = self._statement(message.name)
        tokens, count = _only_statement(statement.sql), len(statement.oids)
        guessed = {
            token.parameter: expected_type(tokens, index)
            for index, token in enumerate(tokens)
            if token.parameter
        }
        oids = [
            oid or guessed.get(number) or TYPES["text"].oid for number, oid in enumerate(statement.oids, 1)
        ]
        self._session.begin_statement()
        with closing(Call(statement, tokens, [None] * count, [False] * count)) as call:
            portal = self._portal(call, limit=0)
            self._wire.send(messages.make_parameter_description(oids) + _description(portal, ()))
            if call.portal:
                statement.promised = [sent.oid for _, sent in call.portal.columns]
                call.portal.finish()

    def _execute(self, message: Any) -> None:
        call = self._session.call(message.portal_name)
        commands.require_allowed(self._session, call.tokens)
        if call.portal and call.portal.begun:
            self._session.begin_statement()
        self._run(call, message.max_rows if message.max_rows > 0 else None)

    def _close(self, message: Any) -> None:
        if message.kind == messages.TARGET_STATEMENT:
            self._session.statements.pop(message.name, None)
        else:
            self._session.close_call(message.name)
        self._wire.send(messages.make_close_complete())

    def _statement(self, name: str) -> Statement:
        if name not in self._session.statements:
            raise Refusal("26000", f'The prepared statement "{name}" does not exist.')
        return self._session.statements[name]

    def _portal(self, call: Call, limit: int | None = None) -> Portal | None:
        """Where the call's rows come from, if it gives any."""
        session, tokens = self._session, call.tokens
        if call.portal or not tokens or commands.command_of(tokens):
            return call.portal
        if tokens[0].word == "fetch":
            return commands.fetched(session, tokens)[0].portal
        call.portal = commands.shown(session, tokens) or session.start(call, tokens, limit)
        return call.portal

    def _run(self, call: Call, most: int | None) -> None:
        """Send the outcome, or `most` rows of it."""
        if not (portal := self._portal(call)):
            command = commands.command_of(call.tokens)
            tag = command and command(self._session, call)
            self._wire.send(
                messages.make_command_complete(tag) if tag else messages.make_empty_query_response()
            )
            return
        if call.statement.promised not in (None, [sent.oid for _, sent in portal.columns]):
            raise Refusal("0A000", "cached plan must not change result type")  # drivers know these words
        verb = call.tokens[0].word
        wanted = commands.fetched(self._session, call.tokens)[1] if verb == "fetch" else most
        count = self._send_rows(portal, wanted, _binary(call.formats, len(portal.columns)))
        if count == most and verb != "fetch":
            self._wire.send(messages.make_portal_suspended())
        else:
            tag = {"fetch": f"FETCH {count}", "show": "SHOW"}.get(verb, f"SELECT {count}")
            self._wire.send(messages.make_command_complete(tag))

    def _send_rows(self, portal: Portal, most: int | None, binary: Sequence[bool]) -> int:
        count = 0
        for rows in portal.rows(most, binary):
            self._session.require_rights(portal)
            self._session.check()
            self._wire.send(rows.messages())
            count += len(rows)
        for note in portal.take_notes():
            self._wire.send(notice_message(note))
        return count


def _statements(sql: str) -> list[Tokens]:
    if len(sql) > STATEMENT_LENGTH:
        raise Refusal("54000", f"The SQL has {len(sql):,} characters, and the limit is {STATEMENT_LENGTH:,}.")
    return split(tokens_of(sql), ";")


def _only_statement(sql: str) -> Tokens:
    first, *more = _statements(sql) or [[]]
    if more:
        raise Refusal("42601", "A prepared statement is one statement. Send these one by one.")
    return first


def _binary(formats: Sequence[int], count: int) -> list[bool]:
    """No format means text, and one format holds for all."""
    if len(formats) not in (0, 1, count):
        raise Refusal("08P01", f"There are {len(formats)} formats for {count} values.")
    return list(map(bool, formats)) if len(formats) == count else [any(formats)] * count


def _description(portal: Portal | None, formats: Sequence[int]) -> bytes:
    if not portal:
        return bytes(messages.make_no_data())
    fields = [
        messages.FieldSpec(name.replace("\0", " "), sent.oid, 0, 0, sent.size, sent.modifier, binary)
        for (name, sent), binary in zip(portal.columns, _binary(formats, len(portal.columns)), strict=True)
    ]
    return bytes(messages.make_row_description(fields))
