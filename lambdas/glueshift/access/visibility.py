"""What grants show of a table: the views' filter again, in Python, for `explain` and `audit`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import Literal

from glueshift.access.model import (
    ALL_ROWS,
    AllRows,
    AuditEntry,
    Grant,
    Granted,
    GrantKey,
    Group,
    Holder,
    Joined,
    Left,
    RecordType,
    Revoked,
    Rows,
    User,
    Users,
    spell_time,
)
from glueshift.access.replies import GrantStatusJson, HeldGrantJson, RowsJson, grant_json
from glueshift.protection import CLOSED, Protection
from glueshift.row_filter import RowFilter
from glueshift.table_names import TableName


class ViewFault(StrEnum):
    """Why a table shows nobody any rows."""

    MISSING = "the table has no view"
    CLOSED = "the table is closed"
    GONE = "the table is gone"
    CLOSED_BY_COMMAND = "the table is closed by `glueshift close`, until `glueshift reopen`"
    CLOSED_BY_DEPLOY = (
        "the table is closed by a deploy that could not lock its view, until the reader's "
        "transaction ends and the view obeys the new rules"
    )


@dataclass(frozen=True)
class View:
    recorded: Protection  # reports name its filter and columns even while it is closed
    faults: tuple[ViewFault, ...]

    @property
    def fault(self) -> str | None:
        return "; ".join(self.faults) or None

    @property
    def enforced(self) -> Protection:
        return CLOSED if self.faults else self.recorded

    @property
    def record_type_column(self) -> str | None:
        return self.recorded.rows.column if self.recorded.rows else None


@dataclass(frozen=True)
class Status:
    name: Literal["active", "expired", "dormant"]
    why: str | None = None


NO_VIEW = View(CLOSED, (ViewFault.MISSING,))
ACTIVE = Status("active")
_DROPPED = Status(
    "dormant", "its user was dropped; run `glueshift offboard` before the name is reused"
)


def status_on(grant: Grant, table: TableName, view: View, at: datetime) -> Status:
    return _expired(grant, at) or _unexpired_status(grant, table, view)


class Statuses:
    """The status of any grant now. One on DB.* is active if it opens any table, or else `only`."""

    def __init__(
        self, users: Users, now: datetime, views: Mapping[TableName, View], only: TableName | None
    ) -> None:
        self._users, self._now, self._views, self._only = users, now, views, only

    @cached_property
    def _keys(self) -> set[tuple[str, Rows | RowFilter]]:
        """What opens some table of each database: all rows, any value of a column, or one name."""
        keys: set[tuple[str, Rows | RowFilter]] = set()
        for table, view in self._views.items():
            if by := view.enforced.rows:
                key = by if by.column else RecordType(by, table.table)
                keys |= {(table.database, ALL_ROWS), (table.database, key)}
        return keys

    def of(self, grant: Grant) -> Status:
        if name := self._users.renamed_to(grant.holder):
            why = (
                f"its user was renamed to {name!r}, or was dropped and {name!r} got its id; "
                "it counts only under the old name"
            )
            return Status("dormant", why)
        if self._users.is_dropped(grant.holder):
            return _DROPPED
        if expired := _expired(grant, self._now):
            return expired
        if table := grant.scope.table or self._only:
            return _unexpired_status(grant, table, self._views.get(table, NO_VIEW))
        rows = grant.rows
        key = rows.filter if isinstance(rows, RecordType) and rows.filter.column else rows
        if (grant.scope.database, key) in self._keys:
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
        "all_rows": any(isinstance(g.rows, AllRows) or not g.rows.filter.columns for g in active),
        "record_types": sorted({g.rows.value for g in active if isinstance(g.rows, RecordType)}),
    }


def replay(
    log: Iterable[AuditEntry], counts: Callable[[Grant], bool]
) -> dict[User, list[list[Grant]]]:
    """Each user's grants that count at the end of the log: their own list, and each group's."""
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
    by_holder: dict[Holder, list[Grant]] = defaultdict(list)
    for grant in filter(counts, grants.values()):
        by_holder[grant.holder].append(grant)
    held: dict[User, list[list[Grant]]] = defaultdict(list)
    for holder, its in by_holder.items():
        for user in members[holder] if isinstance(holder, Group) else [holder]:
            held[user].append(its)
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
    if isinstance(rows, RecordType) and by.column is None and rows.value != table.table:
        return Status("dormant", f"the table's only record type is its name, {table.table}")
    return ACTIVE
