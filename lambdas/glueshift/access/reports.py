"""Answers about access: the list of grants, one user's view of a table, and the past.

Each runs inside `Store.reading`, so it sees one state.
"""

from datetime import datetime

from glueshift.access import replies
from glueshift.access.model import Scope, Selection, UserName, near_match, spell_time
from glueshift.access.store import Store
from glueshift.access.visibility import (
    ACTIVE,
    NO_VIEW,
    Statuses,
    replay,
    status_json,
    status_on,
    visible_rows,
)
from glueshift.errors import InvalidInputError
from glueshift.paging import PAGE_ROWS, Cursor, fitting, next_cursor, offset_in
from glueshift.table_names import TableName


def grants(
    store: Store, selection: Selection, expiring_by: datetime | None, cursor: Cursor | None
) -> replies.ListReply:
    change_id, _ = store.last_change()
    offset, users, now = offset_in(cursor, change_id), store.users(), store.now()
    table = selection.scope.table if selection.scope else None
    statuses = Statuses(users, now, store.views(table), table)
    found = store.grants(selection, range(offset, offset + PAGE_ROWS + 1))
    if selection.user and not (found or offset):
        users.find(selection.user)
    page = fitting(map(statuses.describe, found))
    return {
        "grants": [
            row
            for row, grant in zip(page, found, strict=False)
            if not expiring_by or (grant.expired(expiring_by) and not grant.expired(now))
        ],
        "next": next_cursor(change_id, offset + len(page), offset + len(found)),
    }


def groups(store: Store, selection: Selection, cursor: Cursor | None) -> replies.GroupListReply:
    change_id, _ = store.last_change()
    offset, users, group = offset_in(cursor, change_id), store.users(), selection.group
    if group and group not in (known := store.group_names()):
        raise InvalidInputError(f"There is no group {group!r}.{near_match(group, known)}")
    members = store.members(selection)
    page = fitting(
        replies.MemberJson(
            group=m.group.name, user=m.user.name, orphaned=not users.is_current(m.user)
        )
        for m in members[offset:]
    )
    return {"members": page, "next": next_cursor(change_id, offset + len(page), len(members))}


def explain(store: Store, user: str, table: TableName) -> replies.ExplainReply:
    users, now = store.users(), store.now()
    users.find(user)
    view_name, view = store.view_name(table), store.view(table)
    if not view_name and not view.fault:
        view = NO_VIEW  # dropped by hand
    held = store.grants_reaching(UserName(user), Scope(table.database, table), users)
    statuses = {grant: status_on(grant, table, view, now) for grant in held}
    active = [grant for grant in held if statuses[grant] is ACTIVE]

    why = [f"{view.fault.capitalize()}. See `glueshift status`."] if view.fault else []
    if not held:
        why.append(f"No grant gives {user!r} this table.")
    elif not active:
        why += sorted({f"A grant is {s.name}: {s.why}." for s in statuses.values()})
    if user not in store.role_holders() | users.superusers:
        role = store.connection.names.reader_role
        why.append(f"{user!r} has no role {role}, so the view is refused. Any grant confers it.")
        active = []
    return {
        "user": user,
        "table": str(table),
        "view": view_name,
        "record_type_column": view.record_type_column,
        **visible_rows(active),
        "columns": view.enforced.shown if active else [],
        "grants": [status_json(grant, status) for grant, status in statuses.items()],
        "why_empty": why,
        "superuser": user in users.superusers,
    }


def audit(
    store: Store, selection: Selection, since: datetime, until: datetime, cursor: Cursor | None
) -> replies.AuditReply:
    """The log only grows, so a page starts at a change and skips the rows already sent."""
    first, skip = cursor or Cursor(0, 0)
    log = store.audit_log(selection, since, until, first, range(skip, skip + PAGE_ROWS + 1))
    page = fitting(map(replies.entry_json, log))
    if len(page) == len(log):
        return {"entries": page, "next": None}
    last = page[-1]["change"]
    sent = sum(entry["change"] == last for entry in page) + (skip if last == first else 0)
    return {"entries": page, "next": str(Cursor(last, sent))}


def as_of(
    store: Store, table: TableName, at: datetime, only_user: str | None, cursor: Cursor | None
) -> replies.AsOfReply:
    if at > store.now():
        raise InvalidInputError(f"{spell_time(at)} is in the future. Give a past time, in UTC.")
    view, users = store.view(table, at), store.users()
    readers: list[replies.ReaderJson] = []
    for user, held in sorted(replay(store.history(table, at)).items()):
        active = [grant for grant in held if status_on(grant, table, view, at) is ACTIVE]
        if active and only_user in (None, user.name):
            readers.append(
                {
                    "user": user.name,
                    **visible_rows(active),
                    "grants": [status_json(grant, ACTIVE) for grant in active],
                    "dropped": not users.is_current(user),
                }
            )
    offset = cursor.skip if cursor else 0
    page = fitting(readers[offset:])
    return {
        "table": str(table),
        "as_of": spell_time(at),
        "why_empty": view.fault,
        "record_type_column": view.record_type_column,
        "columns": view.recorded.shown,
        "readers": page,
        "next": next_cursor(0, offset + len(page), len(readers)),  # the past does not change
    }
