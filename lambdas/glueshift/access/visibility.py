"""What grants show of a table: the views' filter again, in Python, for `explain` and `audit`."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from glueshift.access.model import TABLE_NAME_COLUMN, Grant, Json, Member, spell_time
from glueshift.table_names import TableName


@dataclass(frozen=True)
class ViewState:
    status: str  # open, closed or dropped
    record_type_column: str
    columns: tuple[str, ...]


@dataclass(frozen=True)
class Standing:
    status: str  # active, expired or dormant
    why: str | None = None


ACTIVE = Standing("active")


def view_fault(view: ViewState | None) -> str | None:
    """Why the table shows nobody any rows."""
    if view is None:
        return "the table has no view"
    return {"closed": "the table is closed", "dropped": "the table is gone"}.get(view.status)


def standing(grant: Grant, table: TableName, view: ViewState | None, at: datetime) -> Standing:
    if grant.expires_at and grant.expired(at):
        return Standing("expired", f"it expired at {spell_time(grant.expires_at)}")
    if view is None or view_fault(view):
        return Standing("dormant", view_fault(view))
    if grant.all_rows:
        return ACTIVE
    if grant.record_type_column != view.record_type_column:
        was, now = (
            c or TABLE_NAME_COLUMN for c in (grant.record_type_column, view.record_type_column)
        )
        return Standing("dormant", f"it is for {was}, but the record-type column is {now}")
    if not view.record_type_column and grant.record_type != table.table:
        return Standing("dormant", f"the table's only record type is its name, {table.table}")
    return ACTIVE


def sight(grants: Iterable[Grant], table: TableName, view: ViewState | None, at: datetime) -> Json:
    """What one user gets through these grants, and how each of them stands."""
    judged = [(grant, standing(grant, table, view, at)) for grant in grants]
    active = [grant for grant, verdict in judged if verdict is ACTIVE]
    return {
        # Where the record type is the table's name, every row has it.
        "all_rows": any(grant.all_rows or not grant.record_type_column for grant in active),
        "record_types": sorted({grant.record_type for grant in active if grant.record_type}),
        "columns": list(view.columns) if view and active else [],
        "grants": [described(grant, verdict) for grant, verdict in judged],
    }


def described(grant: Grant, verdict: Standing) -> Json:
    return grant.to_json() | {"status": verdict.status, "why": verdict.why}


def replay(log: Iterable[tuple[str, Grant]]) -> dict[tuple[str, int], list[Grant]]:
    """Each user's grants, direct and through groups, at the end of a stretch of the audit log."""
    grants: dict[tuple[object, ...], Grant] = {}
    groups: dict[str, set[Member]] = {}
    for action, entry in log:
        if action == "grant":
            grants[entry.key] = entry
        elif action == "revoke":
            grants.pop(entry.key, None)
        elif action == "group_add":
            groups.setdefault(entry.group, set()).add(Member(*entry[:3]))
        elif action == "group_remove":
            groups.get(entry.group, set()).discard(Member(*entry[:3]))
    held: dict[tuple[str, int], list[Grant]] = {}
    for grant in grants.values():
        holders: Iterable[Grant | Member] = groups.get(grant.group, ()) if grant.group else [grant]
        for holder in holders:
            held.setdefault((holder.user, holder.user_id), []).append(grant)
    return held
