"""Grant, revoke, group changes and offboarding.

Each runs inside `Store.writing`: one transaction with its audit rows, repeated after a conflict.
"""

from dataclasses import replace

from glueshift.access import replies
from glueshift.access.checks import Comparison, Holders, no_members_note
from glueshift.access.model import (
    Attribution,
    AuditEntry,
    Granted,
    Group,
    Holder,
    HolderName,
    Joined,
    Left,
    Membership,
    Offboarded,
    Revoked,
    Scope,
    Selection,
    User,
    UserName,
    Users,
    near_match,
    spell_time,
)
from glueshift.access.replies import grant_json
from glueshift.access.requests import RequestedGrant, RequestedRows
from glueshift.access.store import Store
from glueshift.access.visibility import Statuses
from glueshift.errors import InvalidInputError


def grant(store: Store, by: Attribution, requested: list[RequestedGrant]) -> replies.GrantReply:
    """The grants differ only in their rows."""
    holder, scope, expires_at = requested[0].holder, requested[0].scope, requested[0].expires_at
    holders, now = Holders(store), store.now()
    if expires_at and expires_at <= now:
        raise InvalidInputError("expires_at is in the past. To end a grant now, revoke it.")
    comparison = Comparison(holders, store.grants(Selection.of(holder, scope)))
    statuses = Statuses(holders.users, now, store.views(scope.table), scope.table)
    added, notes = [], _superuser_note(holder, holders.users)
    if isinstance(holder, Group) and not store.members(Selection.of(holder)):
        notes.append(no_members_note(holder.name, holders.groups))
    for checked in map(comparison.add, requested):
        # Unlike a row of a list, it takes a grant over from an import, and renews an expired one.
        after = replace(checked.after, origin=None)
        if after.expired(now):
            after = replace(after, expires_at=None)
        if why := statuses.of(after).why:
            notes.append(f"The grant shows nothing for now: {why}.")
        if after.expires_at and checked.keeps_expiry:
            notes.append(
                f"The grant still expires at {spell_time(after.expires_at)}. "
                "To lift that, set its expiry to `never`."
            )
        if after != checked.before:
            added.append(after)
    store.record(list(map(Granted, added)), by)
    if isinstance(holder, UserName):
        store.confer_role([holder.name])
    return {
        "added": list(map(grant_json, added)),
        "remaining": _remaining(store, holder, scope, holders.users, statuses),
        "notes": list(dict.fromkeys(notes)),
    }


def revoke(
    store: Store, by: Attribution, holder: HolderName, scope: Scope, rows: RequestedRows
) -> replies.RevokeReply:
    holders = Holders(store)
    # A user's selection has their groups' grants too.
    own = [g for g in store.grants(Selection.of(holder)) if g.holder.kind == holder.kind]
    if not own:
        holders.require_known(holder)
    on_scope = [g for g in own if g.scope == scope]
    removed = list(filter(rows.include, on_scope))
    store.record(list(map(Revoked, removed)), by)

    notes = _superuser_note(holder, holders.users)
    if not on_scope:
        hint = near_match(str(scope), {str(g.scope) for g in own})
        if not hint:
            others = {g.holder for g in store.grants(Selection(scope=scope))}
            hint = near_match(holder.name, {h.name for h in others if h.kind == holder.kind})
        notes.append(f"{holder.name!r} had no grant of its own on {scope}.{hint}")
    else:
        values = {g.record_type for g in on_scope if g.record_type}
        notes += [
            f"There was no grant of {value!r} to revoke.{near_match(value, values)}"
            for value in rows.record_types
            if value not in values
        ]
    statuses = Statuses(holders.users, store.now(), store.views(scope.table), scope.table)
    return {
        "removed": list(map(grant_json, removed)),
        "remaining": _remaining(store, holder, scope, holders.users, statuses),
        "notes": notes,
    }


def add_members(
    store: Store, by: Attribution, group: Group, names: tuple[str, ...]
) -> replies.GroupAddReply:
    holders = Holders(store)
    wanted = [Membership(holders.users.find(name), group) for name in dict.fromkeys(names)]
    holders.admit(group)
    members = set(store.members(Selection.of(group)))
    joined = [member for member in wanted if member not in members]
    notes = []
    if group.name not in holders.groups:
        notes.append(f"{group.name!r} is a new group.{near_match(group.name, holders.groups)}")
    store.record(list(map(Joined, joined)), by)
    store.confer_role(names)
    return {"added": [member.user.name for member in joined], "notes": notes}


def remove_members(
    store: Store, by: Attribution, group: Group, names: tuple[str, ...]
) -> replies.GroupRemoveReply:
    holders, members = Holders(store), store.members(Selection.of(group))
    holders.require_known(group)
    inside, leaving = {member.user.name for member in members}, set(names)
    strangers = [holders.users.find(name).name for name in names if name not in inside]
    left = [member for member in members if member.user.name in leaving]
    store.record(list(map(Left, left)), by)
    return {
        "removed": sorted({member.user.name for member in left}),
        "notes": [f"{n!r} was not in {group.name!r}.{near_match(n, inside)}" for n in strangers],
    }


def offboard(store: Store, by: Attribution, name: str) -> replies.OffboardReply:
    """Works on a user who has already been dropped, too."""
    users = store.users()
    user_id = users.ids.get(name)

    def is_leaver(holder: Holder) -> bool:
        # By id too, or what the user held under an earlier name would return with that name.
        return isinstance(holder, User) and (holder.name == name or holder.id == user_id)

    revoked = [g for g in store.grants(Selection()) if is_leaver(g.holder)]
    left = [member for member in store.members(Selection()) if is_leaver(member.user)]
    change: list[AuditEntry] = [*map(Revoked, revoked), *map(Left, left)]
    if not change:
        users.find(name)
    had_role = store.withdraw_role(name)
    if change or had_role:
        change.append(Offboarded(UserName(name) if user_id is None else User(name, user_id)))
    store.record(change, by)
    return {
        "removed": list(map(grant_json, revoked)),
        "groups": sorted({member.group.name for member in left}),
        "role_removed": had_role,
        "notes": _superuser_note(UserName(name), users),
    }


def _remaining(
    store: Store, holder: HolderName, scope: Scope, users: Users, statuses: Statuses
) -> list[replies.HeldGrantJson]:
    """What still lets the holder in, or would once the table is there."""
    described = map(statuses.describe, store.grants_reaching(holder, scope, users))
    return [one for one in described if one["status"] != "expired"]


def _superuser_note(holder: HolderName, users: Users) -> list[str]:
    if isinstance(holder, UserName) and holder.name in users.superusers:
        return [f"{holder.name!r} is a superuser, and can read every copy whatever the grants say."]
    return []
