"""What grants show of a table: the views' filter again, in Python, for `explain` and `audit`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Literal

from glueshift.access.model import (
    AllRows,
    AuditEntry,
    Grant,
    Granted,
    GrantKey,
    Group,
    Joined,
    Left,
    RecordType,
    Revoked,
    User,
    Users,
    spell_time,
)
from glueshift.access.replies import GrantStatusJson, HeldGrantJson, RowsJson, grant_json
from glueshift.protection import CLOSED, Protection
from glueshift.table_names import TableName


class ViewFault(StrEnum):
    """Why a table shows nobody any rows."""

    MISSING = "the table has no view"
    CLOSED = "the table is closed"
    GONE = "the table is gone"


@dataclass(frozen=True)
class View:
    recorded: Protection  # reports name its filter and columns even while it is closed
    fault: ViewFault | None

    @property
    def enforced(self) -> Protection:
        return CLOSED if self.fault else self.recorded

    @property
    def record_type_column(self) -> str | None:
        return self.recorded.rows.column if self.recorded.rows else None


@dataclass(frozen=True)
class Status:
    name: Literal["active", "expired", "dormant"]
    why: str | None = None


NO_VIEW = View(CLOSED, ViewFault.MISSING)
ACTIVE = Status("active")
_ORPHANED = Status(
    "dormant", "its user was dropped or renamed; a new user of that name inherits nothing"
)


def status_on(grant: Grant, table: TableName, view: View, at: datetime) -> Status:
    return _expired(grant, at) or _unexpired_status(grant, table, view)


class Statuses:
    """The status of any grant now. One on DB.* is active if it opens any table, or else `only`."""

    def __init__(
        self, users: Users, now: datetime, views: Mapping[TableName, View], only: TableName | None
    ) -> None:
        self._users, self._now, self._views, self._only = users, now, views, only
        self._tables: dict[str, list[TableName]] = defaultdict(list)
        for table in views:
            self._tables[table.database].append(table)

    def of(self, grant: Grant) -> Status:
        if not self._users.is_current(grant.holder):
            return _ORPHANED
        if expired := _expired(grant, self._now):
            return expired
        if table := grant.scope.table or self._only:
            return _unexpired_status(grant, table, self._views.get(table, NO_VIEW))
        tables = self._tables[grant.scope.database]
        if any(_unexpired_status(grant, table, self._views[table]) is ACTIVE for table in tables):
            return ACTIVE
        return Status("dormant", "it opens no table of the database")

    def describe(self, grant: Grant) -> HeldGrantJson:
        orphaned = not self._users.is_current(grant.holder)
        return {**status_json(grant, self.of(grant)), "orphaned": orphaned}


def status_json(grant: Grant, status: Status) -> GrantStatusJson:
    return {**grant_json(grant), "status": status.name, "why": status.why}


def visible_rows(active: Sequence[Grant]) -> RowsJson:
    """What these active grants add up to."""
    return {
        # Where the record type is the table's name, every row has it.
        "all_rows": any(isinstance(g.rows, AllRows) or not g.rows.filter.column for g in active),
        "record_types": sorted({g.rows.value for g in active if isinstance(g.rows, RecordType)}),
    }


def replay(log: Iterable[AuditEntry]) -> dict[User, list[Grant]]:
    """Each user's grants, direct and through groups, at the end of a stretch of the audit log."""
    grants: dict[GrantKey, Grant] = {}
    members: dict[Group, set[User]] = defaultdict(set)
    for entry in log:
        match entry:
            case Granted(grant):
                grants[grant.key] = grant
            case Revoked(grant):
                grants.pop(grant.key, None)
            case Joined(membership):
                members[membership.group].add(membership.user)
            case Left(membership):
                members[membership.group].discard(membership.user)
    held: dict[User, list[Grant]] = defaultdict(list)
    for grant in grants.values():
        for user in members[grant.holder] if isinstance(grant.holder, Group) else [grant.holder]:
            held[user].append(grant)
    return held


def _expired(grant: Grant, at: datetime) -> Status | None:
    if grant.expires_at and grant.expired(at):
        return Status("expired", f"it expired at {spell_time(grant.expires_at)}")
    return None


def _unexpired_status(grant: Grant, table: TableName, view: View) -> Status:
    rows, by = grant.rows, view.enforced.rows
    if by is None:
        return Status("dormant", view.fault)
    if isinstance(rows, AllRows):
        return ACTIVE
    if rows.filter != by:
        return Status("dormant", f"it is for {rows.filter}, but the record-type column is {by}")
    if by.column is None and rows.value != table.table:
        return Status("dormant", f"the table's only record type is its name, {table.table}")
    return ACTIVE
