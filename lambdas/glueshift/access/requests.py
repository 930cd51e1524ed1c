"""Parses what a caller asks for. It needs no database, so it comes before any lock."""

import re
from dataclasses import dataclass
from datetime import datetime

from glueshift.access.model import (
    ALL_ROWS,
    Attribution,
    Grant,
    Group,
    HolderName,
    RecordType,
    Rows,
    Scope,
    Selection,
    UserName,
    parse_scope,
    parse_time,
    shared,
)
from glueshift.config import Config
from glueshift.errors import InvalidInputError
from glueshift.inputs import Section
from glueshift.object_names import MAX_NAME_BYTES, MAX_RECORD_TYPE_BYTES
from glueshift.row_filter import TABLE_NAME_COLUMN, RowFilter
from glueshift.text import byte_length

NEVER = "never"
_MAX_NOTE_BYTES = 1024


@dataclass(frozen=True, slots=True)
class RequestedGrant:
    holder: HolderName
    scope: Scope
    rows: Rows
    expires_at: datetime | None
    sets_expiry: bool  # if not, an expiry that exists stays: leaving one out never widens access
    line: int | None  # where it is in a list of grants


@dataclass(frozen=True)
class RequestedRows:
    """A revoke may name none, and so mean any."""

    all_rows: bool
    record_types: tuple[str, ...]

    def among(self, grants: list[Grant]) -> list[Grant]:
        if values := set(self.record_types):
            return [grant for grant in grants if grant.record_type in values]
        return [grant for grant in grants if grant.rows == ALL_ROWS or not self.all_rows]


@dataclass(frozen=True)
class GrantList:
    """What `plan` and `apply` compare with the grants that are held."""

    upload_id: str | None
    inline: list[object]  # parsed later, so that a row's faults are listed with its holder's
    prune: bool
    origin: str | None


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


def read_word(payload: Section, key: str) -> str:
    if not re.fullmatch(r"[\w-]{1,64}", word := payload.text(key), re.ASCII):
        raise payload.error(f"{key} must be up to 64 letters, digits, - or _.")
    return word


def read_selection(payload: Section, *, scoped: bool) -> Selection:
    user, group = (read_name(payload, k) if payload.has(k) else None for k in ("user", "group"))
    scope = payload.parsed("table", parse_scope) if scoped and payload.has("table") else None
    return Selection(user, group, scope)


def read_holder(payload: Section) -> HolderName:
    match read_selection(payload, scoped=False):
        case Selection(user=str(user), group=None):
            return UserName(user)
        case Selection(user=None, group=str(group)):
            return Group(group)
        case Selection(user=None):
            raise payload.error("give a user or a group.")
    raise payload.error("give a user or a group, but not both.")


def read_members(payload: Section) -> tuple[Group, tuple[str, ...]]:
    users = tuple(read_name(payload, "users", name) for name in payload.texts("users"))
    if not users:
        raise payload.error("users is empty. Name at least one.")
    return Group(read_name(payload, "group")), users


def read_rows(payload: Section) -> RequestedRows:
    rows = RequestedRows(payload.flag("all_rows"), payload.texts("record_types", ()))
    if payload.has("record_types") and not rows.record_types:
        raise payload.error("record_types is empty. List some, or leave the key out.")
    return _checked(payload, rows)


def read_grant_list(payload: Section) -> GrantList:
    if (both := payload.has("grants")) == payload.has("upload"):
        raise payload.error(f"give grants or upload{', but not both' * both}.")
    upload_id = read_word(payload, "upload") if payload.has("upload") else None
    inline = [] if upload_id else payload.items("grants")
    prune = payload.flag("prune")
    origin = read_word(payload, "origin") if payload.has("origin") else None
    return GrantList(upload_id, inline, prune, origin)


class GrantParser:
    """Reads a `grant` payload or a row of a list, and ties each record type to its row filter."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._configured: dict[Scope, RowFilter] = {}

    def payload(self, payload: Section) -> list[RequestedGrant]:
        return self._grants(payload, read_rows(payload), line=None)

    def row(self, row: Section, line: int) -> RequestedGrant:
        value = row.optional_text("record_type")
        rows = _checked(row, RequestedRows(row.flag("all_rows"), (value,) if value else ()))
        (requested,) = self._grants(row, rows, line)
        return requested

    def _grants(
        self, payload: Section, rows: RequestedRows, line: int | None
    ) -> list[RequestedGrant]:
        holder, scope = shared(read_holder(payload)), payload.parsed("table", parse_scope)
        column, sets_expiry = payload.optional_text("record_type_column"), payload.has("expires_at")
        expiry = payload.parsed("expires_at", _parse_expiry) if sets_expiry else None
        payload.finish()
        if not (rows.all_rows or rows.record_types):
            raise payload.error("a grant needs record_types or all_rows. Blank never means all.")
        if column and rows.all_rows:
            raise payload.error("an all_rows grant has no record_type_column.")
        each: list[Rows] = [ALL_ROWS]
        if rows.record_types:
            by = self._filter(payload, scope, column)
            each = [shared(RecordType(by, value)) for value in dict.fromkeys(rows.record_types)]
        return [RequestedGrant(holder, scope, one, expiry, sets_expiry, line) for one in each]

    def _filter(self, payload: Section, scope: Scope, column: str | None) -> RowFilter:
        if column and column.lower().strip() == TABLE_NAME_COLUMN:
            return shared(RowFilter())
        if column:
            column = _stored(payload, "record_type_column", column.lower().rstrip(), 1024)
            return shared(RowFilter.of(column))
        if scope not in self._configured:
            self._configured[scope] = self._configured_filter(payload, scope)
        return self._configured[scope]

    def _configured_filter(self, payload: Section, scope: Scope) -> RowFilter:
        if scope.table and not (policy := self._config.policy(scope.table)).conflicts:
            return policy.restrictions.rows
        # No one policy speaks for a database, or for a table whose rules disagree.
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
        return RowFilter.of(*columns)


def _checked(payload: Section, rows: RequestedRows) -> RequestedRows:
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
