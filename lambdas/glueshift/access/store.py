"""Reads and writes the permission tables. Every change is appended to the audit log first.

Nothing else knows their statements, their column order, or that they hold '' for "none".
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, TypeVar

from glueshift.access.model import (
    ALL_ROWS,
    Attribution,
    AuditEntry,
    Grant,
    Granted,
    Group,
    Holder,
    HolderName,
    Joined,
    Left,
    LoggedEntry,
    Membership,
    Offboarded,
    RecordType,
    Revoked,
    Scope,
    Selection,
    User,
    UserName,
    Users,
    parse_scope,
    shared,
)
from glueshift.access.visibility import NO_VIEW, View, ViewFault
from glueshift.errors import PermanentError
from glueshift.protection import Protection, RowFilter
from glueshift.table_names import TableName
from glueshift.warehouse.connection import Connection, retrying
from glueshift.warehouse.sql import Sql, comma, fill, identifier, placeholders, relation

T = TypeVar("T")

# Later than any clock, for "as things stand".
LATEST = datetime(9999, 1, 1, tzinfo=UTC)

_ATTEMPTS = 8
_BATCH = 1000  # rows in a statement; the protocol allows 32,767 parameters
_PIECE = 60_000  # a VARCHAR holds 65,535 bytes
_UPLOADS_KEPT = timedelta(days=1)
_VIEW_FAULTS = {"closed": ViewFault.CLOSED, "dropped": ViewFault.GONE}
# Each statement, in order, and the entries that it copies from the audit log.
_APPLIED_BY: dict[str, set[type]] = {
    "delete_logged_grants": {Granted, Revoked},
    "insert_logged_grants": {Granted},
    "delete_logged_members": {Left},
    "insert_logged_members": {Joined},
}


@dataclass(frozen=True)
class Store:
    connection: Connection
    clock: Callable[[], float]

    def now(self) -> datetime:
        return datetime.fromtimestamp(self.clock(), UTC)

    def writing(self, work: Callable[[], T]) -> T:
        """One writer at a time. The lock comes first, so the snapshot has the last one's commit."""

        def locked() -> T:
            self.connection.run("lock_mutex")
            return work()

        return self.reading(locked)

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
            selection.user or "",
            page=fill("grants_page", **_window(page)) if page else Sql(""),
        )
        rows.reverse()  # to free each row as it is converted
        return [_grant(rows.pop()) for _ in range(len(rows))]

    def grants_reaching(self, holder: HolderName, scope: Scope, users: Users) -> list[Grant]:
        """Its own, then its groups'. Leaves out what belonged to an earlier user of that name."""
        reached: set[Holder] = {holder} if isinstance(holder, Group) else set()
        if isinstance(holder, UserName) and holder.name in users.ids:
            user = User(holder.name, users.ids[holder.name])
            reached = {
                user,
                *(m.group for m in self.members(Selection.of(holder)) if m.user == user),
            }
        return sorted(
            (g for g in self.grants(Selection.of(holder, scope)) if g.holder in reached),
            key=lambda g: (
                isinstance(g.holder, Group),
                g.holder.name,
                str(g.scope),
                g.record_type or "",
            ),
        )

    def members(self, selection: Selection) -> list[Membership]:
        rows = self.connection.run("members", selection.user or "", selection.group or "")
        return [Membership(User(user, user_id), Group(group)) for user, user_id, group in rows]

    def group_names(self) -> set[str]:
        return {name for (name,) in self.connection.run("group_names")}

    def group_ever_existed(self, group: str) -> bool:
        return bool(self.connection.run("group_in_history", group))

    def views(self, only: TableName | None, at: datetime = LATEST) -> dict[TableName, View]:
        """How each view stood. Columns are read only where one table is asked for."""
        table = str(only or "")
        rows = self.connection.run("views_at", table, _naive(at), table)
        all_closed = self.connection.run("closed_at", _naive(at), _naive(at))
        return {
            TableName.parse(name): View(
                Protection.showing(RowFilter(column or None), json.loads(columns)),
                ViewFault.CLOSED if all_closed else _VIEW_FAULTS.get(status),
            )
            for name, status, column, columns in rows
        }

    def view(self, table: TableName, at: datetime = LATEST) -> View:
        return self.views(table, at).get(table, NO_VIEW)

    def view_name(self, table: TableName) -> str | None:
        """As a query spells it, if Redshift has the view."""
        name = self.connection.names.view(table)
        exists = self.connection.run("find_relation", name.schema, name.name)
        return relation(name) if exists else None

    def audit_log(
        self, selection: Selection, since: datetime, until: datetime, first: int, page: range
    ) -> list[LoggedEntry]:
        """The page counts its entries from the change `first`."""
        rows = self.connection.run(
            "audit", *_parameters(selection), first, _naive(since), _naive(until), **_window(page)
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

    def history(self, table: TableName, until: datetime) -> Iterator[AuditEntry]:
        """Every entry that bears on who could read the table, oldest first."""
        scopes = str(table), str(Scope(table.database, None))
        return map(_entry, self.connection.run("history_of_access", _naive(until), *scopes))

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
        kinds = set(map(type, change))
        for template, applied in _APPLIED_BY.items():
            if kinds & applied:
                self.connection.run(template, last_id + 1)

    def confer_role(self, users: Iterable[str]) -> None:
        named = set(users)
        for batch in _batches(sorted(named and named - self.role_holders()), _BATCH):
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

    def upload(self, upload_id: str) -> str:
        return "".join(text for *_, text in self.connection.run("read_upload", upload_id))

    def discard_uploads(self, upload_id: str | None) -> None:
        """This one, and any that were abandoned."""
        self.connection.run("discard_uploads", upload_id or "", _naive(self.now() - _UPLOADS_KEPT))

    def _insert(self, template: str, rows: Iterable[Sequence[object]]) -> None:
        for batch in _batches(rows, _BATCH):
            row = Sql(f"({placeholders(len(batch[0]))})")
            values = [value for row in batch for value in row]
            self.connection.run(template, *values, rows=comma([row] * len(batch)))


def _grant(row: Sequence[Any]) -> Grant:
    user, user_id, group, table, all_rows, column, value, expires_at, origin = row
    holder: Holder = Group(group) if group else User(user, user_id)
    rows = ALL_ROWS if all_rows else shared(RecordType(shared(RowFilter(column or None)), value))
    return Grant(shared(holder), parse_scope(table), rows, expires_at, shared(origin or None))


def _entry(row: Sequence[Any]) -> AuditEntry:
    action, user, user_id, group, *_ = row
    if action in (Granted.action, Revoked.action):
        return (Granted if action == Granted.action else Revoked)(_grant(row[1:]))
    if action in (Joined.action, Left.action):
        membership = Membership(User(user, user_id), Group(group))
        return (Joined if action == Joined.action else Left)(membership)
    if action == Offboarded.action:
        return Offboarded(User(user, user_id) if user_id else UserName(user))
    raise PermanentError(f"A later release wrote {action!r} in the audit log. Deploy that again.")


def _entry_columns(entry: AuditEntry) -> tuple[object, ...]:
    no_grant = ("", False, "", None, None, "")
    match entry:
        case Granted(grant) | Revoked(grant):
            rows = grant.rows
            return (
                *_holder_columns(grant.holder),
                str(grant.scope),
                rows == ALL_ROWS,
                (rows.filter.column or "") if isinstance(rows, RecordType) else "",
                grant.record_type,
                grant.expires_at,
                grant.origin or "",
            )
        case Joined(member) | Left(member):
            return member.user.name, member.user.id, member.group.name, *no_grant
        case Offboarded(user):
            return *_holder_columns(user), *no_grant


def _holder_columns(holder: Holder | UserName) -> tuple[str, int, str]:
    if isinstance(holder, Group):
        return "", 0, holder.name
    return holder.name, holder.id if isinstance(holder, User) else 0, ""


def _parameters(selection: Selection) -> tuple[str, ...]:
    user, group, scope = selection.user or "", selection.group or "", selection.scope
    if scope is None:
        return user, group, "", "", ""
    within = "" if scope.table else scope.whole_database.removesuffix("*")
    return user, group, str(scope), scope.whole_database, within


def _window(page: range) -> dict[str, Sql]:
    return {"limit": Sql(str(len(page))), "offset": Sql(str(page.start))}


def _naive(time: datetime) -> datetime:
    """For a TIMESTAMP column, all of which hold UTC."""
    return time.astimezone(UTC).replace(tzinfo=None)


def _batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch
