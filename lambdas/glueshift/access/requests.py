"""Parses and checks what a caller asks for, before anything is locked."""

import re
import sys
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from glueshift.access.model import TABLE_NAME_COLUMN, Grant, Scope, parse_scope, parse_time
from glueshift.config import Config
from glueshift.errors import InvalidInputError
from glueshift.inputs import Section
from glueshift.object_names import MAX_NAME_BYTES, MAX_RECORD_TYPE_BYTES
from glueshift.text import byte_length

NEVER = "never"
_MAX_NOTE_BYTES = 1024


@dataclass(frozen=True)
class Attribution:
    """A direct invoke carries no identity, so the actor is only what the caller claims."""

    request_id: str
    claimed_actor: str
    reason: str


class Wish(NamedTuple):
    """A grant that is asked for. Its user_id is not known yet."""

    grant: Grant
    sets_expiry: bool  # if not, an expiry that exists stays: leaving one out never widens access
    line: int = 0


@dataclass(frozen=True)
class Holder:
    """A user or a group: one of the two is empty."""

    user: str
    group: str


@dataclass(frozen=True)
class Rows:
    """Which rows a grant or a revoke is about. A revoke may name none, and so mean any."""

    all_rows: bool
    record_types: tuple[str, ...]


def read_attribution(payload: Section, request_id: str) -> Attribution:
    actor, reason = (
        _stored(payload, key, payload.text(key, ""), _MAX_NOTE_BYTES) for key in ("actor", "reason")
    )
    return Attribution(request_id, actor, reason)


def read_name(payload: Section, key: str, name: str | None = None) -> str:
    name = _stored(payload, key, payload.text(key) if name is None else name, MAX_NAME_BYTES)
    if key == "group" and (name != name.strip() or not name.isprintable()):
        raise payload.error(f"the group name {name!r} has a stray space or control character.")
    return name


def read_filter(payload: Section) -> Holder:
    return Holder(*(read_name(payload, k) if payload.has(k) else "" for k in ("user", "group")))


def read_holder(payload: Section) -> Holder:
    holder = read_filter(payload)
    if bool(holder.user) == bool(holder.group):
        raise payload.error("give a user or a group, but not both.")
    return holder


def read_rows(payload: Section) -> Rows:
    rows = Rows(payload.flag("all_rows"), payload.texts("record_types", ()))
    if payload.has("record_types") and not rows.record_types:
        raise payload.error("record_types is empty. List some, or leave the key out.")
    return _checked(payload, rows)


def read_grant(payload: Section, config: Config) -> list[Wish]:
    return Binder(config).wishes(payload, read_rows(payload))


class Binder:
    """Ties each record type to the column that it is a value of."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._columns: dict[Scope, str] = {}

    def file_row(self, row: Section, line: int) -> Wish:
        value = row.optional_text("record_type")
        rows = _checked(row, Rows(row.flag("all_rows"), (value,) if value else ()))
        (wish,) = self.wishes(row, rows)
        return wish._replace(line=line)

    def wishes(self, payload: Section, rows: Rows) -> list[Wish]:
        holder, scope = read_holder(payload), payload.parsed("table", parse_scope)
        named = payload.optional_text("record_type_column")
        expiry = payload.parsed("expires_at", _parse_expiry) if payload.has("expires_at") else None
        payload.finish()
        if not (rows.all_rows or rows.record_types):
            raise payload.error("a grant needs record_types or all_rows. Blank never means all.")
        if named and rows.all_rows:
            raise payload.error("an all_rows grant has no record_type_column.")
        column = "" if rows.all_rows else self._column(payload, scope, named)
        values: tuple[str | None, ...] = tuple(dict.fromkeys(rows.record_types)) or (None,)
        table = sys.intern(str(scope))
        user, group = sys.intern(holder.user), sys.intern(holder.group)
        return [
            Wish(
                Grant(user, 0, group, table, rows.all_rows, column, value, expiry),
                payload.has("expires_at"),
            )
            for value in values
        ]

    def _column(self, payload: Section, scope: Scope, named: str | None) -> str:
        if named == TABLE_NAME_COLUMN:
            return ""
        if named:
            return sys.intern(_stored(payload, "record_type_column", named.lower().rstrip(), 1024))
        if scope not in self._columns:
            self._columns[scope] = self._configured_column(payload, scope)
        return self._columns[scope]

    def _configured_column(self, payload: Section, scope: Scope) -> str:
        columns = sorted(
            {
                rule.record_type_column
                for rule in self._config.rules
                if rule.record_type_column
                and (
                    rule.match.matches(scope.table)
                    if scope.table
                    else rule.match.matches_database(scope.database)
                )
            }
        )
        if len(columns) > 1:
            raise payload.error(
                f"the rules give {scope} more than one record-type column ({', '.join(columns)}). "
                "Say which one with record_type_column (--column)."
            )
        return columns[0] if columns else ""


def _checked(payload: Section, rows: Rows) -> Rows:
    if rows.all_rows and rows.record_types:
        raise payload.error("give record_types or all_rows, but not both.")
    for value in rows.record_types:
        if _stored(payload, "a record type", value, MAX_RECORD_TYPE_BYTES) != value.rstrip():
            raise payload.error(f"the record type {value!r} ends in a space. Remove it.")
    return rows


def _stored(payload: Section, what: str, text: str, limit: int) -> str:
    if re.search(r"[\x00\ud800-\udfff]", text):
        raise payload.error(f"{what} holds a character that Redshift cannot store: {text!r:.80}.")
    if byte_length(text) > limit:
        raise payload.error(f"{what} is longer than {limit} bytes: {text!r:.80}.")
    return text


def _parse_expiry(text: str) -> datetime | None:
    if text.lower() == NEVER:
        return None
    time = parse_time(text)
    if time.year < 1970:
        raise InvalidInputError(f"{text!r} is too long ago to be meant. Check the year.")
    return time.replace(microsecond=0)  # GETDATE counts whole seconds
