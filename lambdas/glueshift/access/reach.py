"""What lets one holder into a table: grants of their own and of their groups, on it or above it."""

from dataclasses import replace

from glueshift.access.model import Grant, Holder, Scope, Selection, User, Users
from glueshift.access.replies import HeldGrantJson
from glueshift.access.store import Store
from glueshift.access.visibility import Chain, Status, Statuses, ended, status_json


def reach(store: Store, users: Users, selection: Selection) -> dict[Grant, Status]:
    """Every grant that bears on the selected holder and scope, with its status for that holder."""
    scope, now = selection.scope, store.now()
    only = scope.table if scope else None
    views = store.views(only)
    above: set[Scope] = set()
    for table, view in views.items():
        if scope and view.parent and table.database == scope.database:
            above |= Chain(table, views).scopes
    held = dict.fromkeys(store.grants_reaching(selection))
    for other in sorted((one for one in above if one.table and one != scope), key=str):
        held |= dict.fromkeys(store.grants_reaching(replace(selection, scope=other)))

    lapsed: dict[Holder, Status | None] = {}
    if selection.user and selection.user_id:
        user = User(selection.user, selection.user_id)
        lapsed = {m.group: ended(m, now) for m in store.members(selection) if m.user == user}
    statuses = Statuses(users, now, views, only)
    return {grant: lapsed.get(grant.holder) or statuses.of(grant) for grant in held}


def remaining(store: Store, users: Users, selection: Selection) -> list[HeldGrantJson]:
    """What still lets the holder in, or would once the table is there."""
    return [
        {**status_json(grant, status), "orphaned": not users.is_current(grant.holder)}
        for grant, status in reach(store, users, selection).items()
        if status.name != "expired"
    ]
