"""Reads and writes the permission tables. Every change is appended to the audit log first.

Nothing else knows their statements, their column order, or that they hold '' for "none".
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from glueshift.access.model import (
    ALL_ROWS,
    CLOSE,
    REOPEN,
    Attribution,
    AuditEntry,
    Closure,
    Combination,
    Grant,
    Granted,
    Group,
    Holder,
    Joined,
    Left,
    LoggedEntry,
    Membership,
    Offboarded,
    RecordType,
    Revoked,
    Rows,
    Scope,
    Selection,
    UnknownEntry,
    Unmask,
    User,
    UserName,
    Users,
    parse_scope,
    shared,
)
from glueshift.access.visibility import NO_VIEW, View, ViewFault
from glueshift.errors import GlueshiftError, TransientError
from glueshift.masks import UNMASK
from glueshift.object_names import CopyName, Relation
from glueshift.protection import Protection
from glueshift.row_filter import RowFilter, combination_key
from glueshift.table_names import TableName
from glueshift.warehouse.connection import Connection, retrying
from glueshift.warehouse.sql import (
    Sql,
    comma,
    deployment_parts,
    fill,
    identifier,
    placeholders,
    relation,
)

T = TypeVar("T")

# Later than any clock, for "as things stand".
LATEST = datetime(9999, 1, 1, tzinfo=UTC)

_ATTEMPTS = 8
_AFTERWARDS_SECONDS = 5
_PARAMETERS = 32_767  # the most that the protocol allows in a statement
_NAMES = 50_000  # in one GRANT, which may be 16 MB long
_PIECE = 60_000  # a VARCHAR holds 65,535 bytes
_UPLOADS_KEPT = timedelta(days=1)
_VIEW_FAULTS = {"closed": ViewFault.CLOSED, "dropped": ViewFault.GONE}
# Each statement, in order, and the actions that it copies from the audit log.
_APPLIED_BY = {
    "delete_logged_grants": {Granted.action, Revoked.action},
    "insert_logged_grants": {Granted.action},
    "delete_logged_members": {Joined.action, Left.action},
    "insert_logged_members": {Joined.action},
    "delete_logged_closures": {REOPEN},
    "insert_logged_closures": {CLOSE},
}
_ENDS_ACCESS = {Revoked.action, Left.action, Offboarded.action, CLOSE}


class _Recorded(NamedTuple):
    change_id: int
    time: datetime
    request_id: str
    ends_access: bool


@dataclass
class Store:
    connection: Connection
    clock: Callable[[], float]
    _recorded: _Recorded | None = field(default=None, init=False)  # by the open transaction

    def now(self) -> datetime:
        return datetime.fromtimestamp(self.clock(), UTC)

    def writing(self, work: Callable[[], T]) -> T:
        """One writer at a time. The lock comes first, so the snapshot has the last one's commit."""
        sent: tuple[_Recorded, T] | None = None  # a change whose COMMIT may have arrived

        def locked() -> T:
            nonlocal sent
            self.connection.run("lock_mutex")
            if sent and self.connection.run("find_change", sent[0].change_id, sent[0].request_id):
                return sent[1]  # only the reply to COMMIT was lost
            sent = self._recorded = None
            result = work()
            if self._recorded:
                self._note_time(self._recorded)
                sent = self._recorded, result
            return result

        try:
            result = self.reading(locked)
        except GlueshiftError as error:
            if not sent:
                raise
            raise TransientError(
                f"{error} The change may have committed all the same: look for the request "
                f"{sent[0].request_id} in `glueshift audit`."
            ) from error
        if sent and (change := sent[0]).ends_access:
            self.afterwards(lambda: self._note_time(change))
        return result

    def afterwards(self, work: Callable[[], None]) -> None:
        """Once a change has committed, nothing may fail its reply or hold it up for long."""
        with suppress(GlueshiftError), self.connection.briefly(_AFTERWARDS_SECONDS):
            work()

    def _note_time(self, change: _Recorded) -> None:
        """A change binds between its first such time and its last. See `timed_log` in sql/."""
        time = max(self.now(), change.time)
        self.connection.run("note_commit_time", change.change_id, _naive(time))

    def reading(self, work: Callable[[], T]) -> T:
        def attempt() -> T:
            with self.connection.transaction():
                return work()

        return retrying(attempt, _ATTEMPTS)

    def users(self) -> Users:
        rows, names = self.connection.run("users"), self.connection.names
        return Users(
            {name: user_id for name, user_id, _ in rows},
            frozenset(name for name, _, superuser in rows if superuser),
            frozenset({names.sync_user, names.permissions_user}),
        )

    def role_holders(self) -> set[str]:
        role = self.connection.names.reader_role
        return {name for (name,) in self.connection.run("role_holders", role)}

    def grants(self, selection: Selection, page: range | None = None) -> list[Grant]:
        """Those that bear on the selection: a group's for its members, and DB.* for its tables."""
        rows = self.connection.run(
            "grants",
            *_parameters(selection),
            *_user(selection),
            page=fill("grants_page", **_window(page)) if page else Sql(""),
            **self._fragments(),
        )
        rows.reverse()  # to free each row as it is converted
        return [_grant(rows.pop()) for _ in range(len(rows))]

    def grants_reaching(self, selection: Selection) -> list[Grant]:
        """One holder's own, then their groups'. None of an earlier user of that name."""
        groups = {selection.group}
        if selection.user and selection.user_id:
            user = User(selection.user, selection.user_id)
            groups = {m.group.stored for m in self.members(selection) if m.user == user}

        def reaches(holder: Holder) -> bool:
            return (
                holder.id == selection.user_id
                if isinstance(holder, User)
                else holder.stored in groups
            )

        return sorted(
            (grant for grant in self.grants(selection) if reaches(grant.holder)),
            key=lambda g: (
                isinstance(g.holder, Group),
                g.holder.name,
                str(g.scope),
                g.unmask or "",
                g.record_type or "",
            ),
        )

    def members(self, selection: Selection) -> list[Membership]:
        rows = self.connection.run("members", *_user(selection), selection.group or "")
        return [
            Membership(User(user, user_id), Group.from_stored(group), expires_at)
            for user, user_id, group, expires_at in rows
        ]

    def departed(self) -> set[User]:
        """Those who were offboarded, and have been given nothing of their own since."""
        return {User(*row) for row in self.connection.run("departed")}

    def group_names(self) -> set[str]:
        """Of our own groups."""
        groups = (Group.from_stored(name) for (name,) in self.connection.run("group_names"))
        return {group.name for group in groups if group.kind == "group"}

    def grant_counts(self) -> dict[Group, int]:
        return {Group.from_stored(name): n for name, n in self.connection.run("grants_per_group")}

    def logged_names(self, kind: str) -> set[str]:
        """Every user, group or table that the audit log names."""
        rows = self.connection.run("logged_names", column=identifier(f"{kind}_name"))
        return {name for (name,) in rows}

    def views(self, only: TableName | None, at: datetime = LATEST) -> dict[TableName, View]:
        """Each view, with its masked columns; or one table's and its ancestors', with them all."""
        views = self._views(only, at)
        while only in views and (parent := views[only].parent) and parent.table not in views:
            only = parent.table
            views |= self._views(only, at)
        return views

    def parents_ever(self) -> set[tuple[TableName, TableName]]:
        """Each child, with each parent that it has had."""
        filters = self.connection.run("filters_ever")
        parents = ((name, RowFilter.from_stored(stored).parent) for name, stored in filters)
        return {(TableName.parse(name), parent.table) for name, parent in parents if parent}

    def _views(self, only: TableName | None, at: datetime) -> dict[TableName, View]:
        run, table, time = self.connection.run, str(only or ""), _naive(at)
        all_closed = run("closed_at", time, time)
        by_deploy = {name for (name,) in run("closed_by_deploy_at", time, time)}
        by_command = self.closed_tables(at)
        latest = {}
        columns: dict[str, list[str]] = defaultdict(list)
        masks: dict[str, dict[str, Any]] = defaultdict(dict)
        for name, status, column, part, offers, masked in run("views_at", table, time, table):
            latest[name] = status, column, json.loads(offers)
            columns[name] += json.loads(part)
            masks[name] |= json.loads(masked)
        views = {}
        for name, (status, column, offers) in latest.items():
            faults = (
                ViewFault.CLOSED if all_closed else _VIEW_FAULTS.get(status),
                ViewFault.CLOSED_BY_COMMAND if name in by_command else None,
                ViewFault.CLOSED_BY_DEPLOY if name in by_deploy else None,
            )
            listed = dict.fromkeys([*columns[name], *masks[name]])
            protection = Protection.showing(RowFilter.from_stored(column), listed, masks[name])
            views[TableName.parse(name)] = View(
                replace(protection, offers=offers), tuple(filter(None, faults))
            )
        return views

    def closed_tables(self, at: datetime = LATEST) -> set[str]:
        """Those under a `close`."""
        if at == LATEST:
            return {name for (name,) in self.connection.run("closed_by_command")}
        last = dict(
            map(tuple, self.connection.run("closures_until", _naive(at), **self._fragments()))
        )
        return {name for name, action in last.items() if action == CLOSE}

    def view(self, table: TableName, at: datetime = LATEST) -> View:
        return self.views(table, at).get(table, NO_VIEW)

    def view_name(self, table: TableName) -> str | None:
        """As a query spells it. After a change of prefix it is in the old schema for a while."""
        names = self.connection.names
        name, stem = names.view(table), CopyName.stem_of(table)
        found = self.connection.run("find_view", name.name, names.sync_user, name.schema, stem)
        schemas = sorted((schema != name.schema, schema) for (schema,) in found)
        return relation(Relation(schemas[0][1], name.name)) if schemas else None

    def audit_log(
        self,
        selection: Selection,
        ancestors: Iterable[Scope],
        since: datetime,
        until: datetime,
        first: int,
        page: range,
    ) -> list[LoggedEntry]:
        """The page counts its entries from the change `first`.

        For one user's access to a table, entries on its `ancestors` count as on the table.
        """
        of_access = selection.user and selection.scope
        scopes = sorted(map(str, {selection.scope, *ancestors})) if of_access else []
        rows = self.connection.run(
            "audit_of_access" if of_access else "audit",
            *scopes,
            *_parameters(selection),
            first,
            _naive(since),
            _naive(until),
            scopes=placeholders(len(scopes)),
            **_window(page),
            **self._fragments(),
        )
        return [
            LoggedEntry(
                change_id,
                time.replace(tzinfo=UTC),
                Attribution(request, actor, reason),
                _entry(rest),
            )
            for change_id, time, request, actor, reason, *rest in rows
        ]

    def history(self, scopes: Iterable[Scope], until: datetime) -> Iterator[AuditEntry]:
        """Every entry on these or on a membership, oldest first."""
        names = sorted(map(str, scopes))
        rows = self.connection.run(
            "history_of_access",
            _naive(until),
            *names,
            scopes=placeholders(len(names)),
            **self._fragments(),
        )
        return map(_entry, rows)

    def last_change(self) -> tuple[int, datetime]:
        ((change_id, changed_at),) = self.connection.run("last_change")
        return change_id, (changed_at or datetime.min).replace(tzinfo=UTC)  # noqa: DTZ901

    def record(self, change: Sequence[AuditEntry], by: Attribution) -> None:
        if not change:
            return
        last_id, last_time = self.last_change()
        # Functions' clocks differ a little, and history must not run backwards.
        time = max(self.now(), last_time + timedelta(microseconds=1))
        stamp = (last_id + 1, _naive(time), by.request_id, by.claimed_actor, by.reason)
        self._insert("append_audit", ((*stamp, e.action, *_entry_columns(e)) for e in change))
        actions = {entry.action for entry in change}
        for template, applied in _APPLIED_BY.items():
            if actions & applied:
                self.connection.run(template, last_id + 1)
        self._recorded = _Recorded(last_id + 1, time, by.request_id, bool(actions & _ENDS_ACCESS))

    def confer_role(self, users: Iterable[str]) -> None:
        named = set(users)
        for batch in _batches(sorted(named and named - self.role_holders()), _NAMES):
            self.connection.run("confer_role", users=comma(map(identifier, batch)))

    def withdraw_role(self, user: str) -> bool:
        if held := user in self.role_holders():
            self.connection.run("withdraw_role", user=identifier(user))
        return held

    def add_upload_part(self, upload_id: str, part: int, data: str) -> None:
        self.discard_uploads(None)
        pieces = enumerate(data[start : start + _PIECE] for start in range(0, len(data), _PIECE))
        now = _naive(self.now())
        self._insert("store_upload", ((upload_id, part, n, text, now) for n, text in pieces))

    def upload_size(self, upload_id: str) -> int:
        return int(self.connection.run("upload_size", upload_id)[0][0])

    def upload(self, upload_id: str) -> str:
        return "".join(text for *_, text in self.connection.run("read_upload", upload_id))

    def discard_uploads(self, upload_id: str | None) -> None:
        """This one, and any that were abandoned."""
        self.connection.run("discard_uploads", upload_id or "", _naive(self.now() - _UPLOADS_KEPT))

    def _fragments(self) -> dict[str, Sql]:
        parts = deployment_parts(self.connection.names)
        return {name: fill(name, **parts) for name in ("selection", "selects_table", "timed_log")}

    def _insert(self, template: str, rows: Iterable[Sequence[object]]) -> None:
        rest = iter(rows)
        for first in rest:
            batch = [first, *islice(rest, _PARAMETERS // len(first) - 1)]
            row = Sql(f"({placeholders(len(first))})")
            values = [value for row in batch for value in row]
            self.connection.run(template, *values, rows=comma([row] * len(batch)))


def _grant(row: Sequence[Any]) -> Grant:
    user, user_id, group, table, all_rows, column, value, expires_at, origin, values = row
    holder: Holder = Group.from_stored(group) if group else User(user, user_id)
    rows: Rows = ALL_ROWS
    if column == UNMASK:
        rows = shared(Unmask(value))
    elif not all_rows:
        by = shared(RowFilter.from_stored(column))
        rows = shared(
            Combination(by, tuple(json.loads(values))) if values else RecordType(by, value)
        )
    return Grant(shared(holder), parse_scope(table), rows, expires_at, shared(origin or None))


def _entry(row: Sequence[Any]) -> AuditEntry:
    action, user, user_id, group, table, _, _, _, expires_at, *_ = row
    if action in (Granted.action, Revoked.action):
        return (Granted if action == Granted.action else Revoked)(_grant(row[1:]))
    if action in (Joined.action, Left.action):
        membership = Membership(User(user, user_id), Group.from_stored(group), expires_at)
        return (Joined if action == Joined.action else Left)(membership)
    if action == Offboarded.action:
        return Offboarded(User(user, user_id) if user_id else UserName(user))
    if action in (CLOSE, REOPEN):
        return Closure(action, TableName.parse(table))
    return UnknownEntry(action, user, group, table)


def _entry_columns(entry: AuditEntry) -> tuple[object, ...]:
    no_grant = ("", False, "", None, None, "", None)
    match entry:
        case Granted(grant) | Revoked(grant):
            column, value, values = _rows_columns(grant.rows)
            return (
                *_holder_columns(grant.holder),
                str(grant.scope),
                grant.rows == ALL_ROWS,
                column,
                value,
                grant.expires_at,
                grant.origin or "",
                values,
            )
        case Joined(member) | Left(member):
            holders = (member.user.name, member.user.id, member.group.stored)
            return *holders, *no_grant[:4], member.expires_at, *no_grant[5:]
        case Offboarded(user):
            return *_holder_columns(user), *no_grant
        case Closure() | UnknownEntry():
            return "", 0, "", str(entry.table), *no_grant[1:]


def _rows_columns(rows: Rows) -> tuple[str, str | None, str | None]:
    """The filter, what a view compares a row with, and a combination's own values."""
    match rows:
        case RecordType(by, value):
            return by.stored, value, None
        case Combination(by, values):
            return by.stored, combination_key(values), json.dumps(values, ensure_ascii=False)
        case Unmask(column):
            return UNMASK, column, None
    return "", None, None


def _holder_columns(holder: Holder | UserName) -> tuple[str, int, str]:
    if isinstance(holder, Group):
        return "", 0, holder.stored
    return holder.name, holder.id if isinstance(holder, User) else 0, ""


def _user(selection: Selection) -> tuple[str, int]:
    return selection.user or "", selection.user_id or -1  # a group's rows have the id 0


def _parameters(selection: Selection) -> tuple[object, ...]:
    holder, scope = (*_user(selection), selection.group or ""), selection.scope
    if scope is None:
        return *holder, "", "", ""
    within = "" if scope.table else scope.whole_database.removesuffix("*")
    return *holder, str(scope), scope.whole_database, within


def _window(page: range) -> dict[str, Sql]:
    return {"limit": Sql(str(len(page))), "offset": Sql(str(page.start))}


def _naive(time: datetime) -> datetime:
    """For a TIMESTAMP column, all of which hold UTC."""
    return time.astimezone(UTC).replace(tzinfo=None)


def _batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch
