"""Answers about access: the list of grants, one user's view of a table, and the past.

Each runs inside `Store.reading`, so it sees one state.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import chain, islice

from glueshift.access import replies
from glueshift.access.checks import known_scopes, rename_notes
from glueshift.access.model import (
    Grant,
    Scope,
    Selection,
    UnknownEntry,
    User,
    UserName,
    Users,
    near_match,
    spell_time,
)
from glueshift.access.store import Store
from glueshift.access.visibility import (
    ACTIVE,
    NO_VIEW,
    Statuses,
    ViewFault,
    replay,
    status_json,
    status_on,
    visible_rows,
)
from glueshift.errors import InvalidInputError
from glueshift.paging import PAGE_ROWS, Cursor, fitting, next_cursor, offset_in, piece
from glueshift.table_names import TableName


def grants(
    store: Store, selection: Selection, expiring_by: datetime | None, cursor: Cursor | None
) -> replies.ListReply:
    change_id, _ = store.last_change()
    offset, users, now = offset_in(cursor, change_id), store.users(), store.now()
    table = selection.scope.table if selection.scope else None
    statuses = Statuses(users, now, store.views(table), table)
    found = store.grants(users.by_id_too(selection), range(offset, offset + PAGE_ROWS + 1))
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
    members = store.members(users.by_id_too(selection))
    if not members:
        _require_known(store, selection, users)
    page = fitting(
        replies.MemberJson(
            group=m.group.name,
            user=m.user.name,
            orphaned=not users.is_current(m.user),
            renamed_to=users.renamed_to(m.user),
        )
        for m in members[offset:]
    )
    return {"members": page, "next": next_cursor(change_id, offset + len(page), len(members))}


def explain(store: Store, user: str, table: TableName) -> replies.ExplainReply:
    users, now = store.users(), store.now()
    users.find(user)
    view_name, view = store.view_name(table), store.view(table)
    if not view_name and view is not NO_VIEW and ViewFault.GONE not in view.faults:
        view = replace(view, faults=(ViewFault.MISSING, *view.faults))  # dropped by hand
    selection = users.select(UserName(user), Scope(table.database, table))
    held, now_is = store.grants_reaching(selection), Statuses(users, now, {table: view}, table)
    statuses = {grant: now_is.of(grant) for grant in held}
    active = [grant for grant in held if statuses[grant] is ACTIVE]
    names = [*(g.holder for g in held), *(member.user for member in store.members(selection))]

    why = [f"{fault.capitalize()}. See `glueshift status`." for fault in view.faults]
    if not held:
        why.append(f"No grant gives {user!r} this table.")
    elif not active:
        why += sorted({f"A grant is {s.name}: {s.why}." for s in set(statuses.values())})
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
        "notes": rename_notes(names, users),
    }


def audit(
    store: Store, selection: Selection, since: datetime, until: datetime, cursor: Cursor | None
) -> replies.AuditReply:
    """The log only grows, so a page starts at a change and skips the rows already sent."""
    first, skip = cursor or Cursor(0, 0)
    users = store.users()
    selection = users.by_id_too(selection)
    log = store.audit_log(selection, since, until, first, range(skip, skip + PAGE_ROWS + 1))
    page, notes = fitting(map(replies.entry_json, log)), []
    if not cursor:
        _require_known(store, selection, users)
    if selection.scope and not log:
        notes = _unknown_table_note(store, selection.scope)
    if selection.user_id:  # entries under another name were matched by id
        names = sorted({entry["user"] or "" for entry in page} - {""})
        notes += rename_notes((User(name, selection.user_id) for name in names), users)
    if len(page) == len(log):
        return {"entries": page, "next": None, "notes": notes}
    last = page[-1]["change"]
    sent = sum(entry["change"] == last for entry in page) + (skip if last == first else 0)
    return {"entries": page, "next": str(Cursor(last, sent)), "notes": notes}


def as_of(
    store: Store, table: TableName, at: datetime, only_user: str | None, cursor: Cursor | None
) -> replies.AsOfReply:
    if at > store.now():
        raise InvalidInputError(f"{spell_time(at)} is in the future. Give a past time, in UTC.")
    view, users, log = store.view(table, at), store.users(), list(store.history(table, at))
    held = replay(log, lambda grant: status_on(grant, table, view, at) is ACTIVE)
    if only_user:
        _require_known(store, Selection(only_user), users)
        user_id = users.ids.get(only_user)
        held = {u: its for u, its in held.items() if u.name == only_user or u.id == user_id}
    # Pages count grants, since one reader may have more than a page holds.
    offset = cursor.skip if cursor else 0
    page = fitting(_readers(held, users, offset))
    sent = offset + sum(len(reader["grants"]) for reader in page)
    total = sum(len(grants) for its in held.values() for grants in its)

    notes = _unknown_table_note(store, Scope(table.database, table)) if view is NO_VIEW else []
    if renames := rename_notes(held, users):
        notes += [*renames, "Redshift does not tell when a user was renamed."]
    notes += [
        f"A later release logged {action!r}, which this answer leaves out."
        for action in sorted({entry.action for entry in log if isinstance(entry, UnknownEntry)})
    ]
    return {
        "table": str(table),
        "as_of": spell_time(at),
        "why_empty": view.fault,
        "record_type_column": view.record_type_column,
        "columns": view.recorded.shown,
        "readers": page,
        "next": next_cursor(0, sent, total),  # the past does not change
        "notes": notes,
    }


def _readers(
    held: dict[User, list[list[Grant]]], users: Users, skip: int
) -> Iterator[replies.ReaderJson]:
    """After the first `skip` grants. A reader with very many comes in pieces."""
    for user in sorted(held):
        count = sum(map(len, held[user]))
        while skip < count:
            grants = list(islice(chain(*held[user]), skip, None))
            # A record type is there twice: in its grant, and in the reader's own list.
            rows = piece((status_json(grant, ACTIVE), grant.record_type) for grant in grants)
            yield {
                "user": user.name,
                **visible_rows(grants[: len(rows)]),
                "grants": [described for described, _ in rows],
                "dropped": users.is_dropped(user),
                "renamed_to": users.renamed_to(user),
                "continued": skip > 0,
            }
            skip += len(rows)
        skip -= count


def _require_known(store: Store, selection: Selection, users: Users) -> None:
    """A typo must not pass for someone who never had access."""
    for kind, name, now in (("user", selection.user, users.ids), ("group", selection.group, {})):
        if name and name not in now and name not in (logged := store.logged_names(kind)):
            raise InvalidInputError(
                f"There is no {kind} {name!r}, now or in the history. Names are exact."
                + near_match(name, [*now, *logged])
            )


def _unknown_table_note(store: Store, scope: Scope) -> list[str]:
    known = known_scopes(store)
    if str(scope) in known:
        return []
    return [f"{scope} has never had a view.{near_match(str(scope), known)}"]
