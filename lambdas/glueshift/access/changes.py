"""Grant, revoke, group changes and offboarding. Each is one transaction with its audit rows."""

from dataclasses import dataclass

from glueshift.access.model import Grant, Json, Member, Scope, near_match, parse_scope, spell_time
from glueshift.access.reports import Judge, held_by
from glueshift.access.requests import Attribution, Holder, Rows, Wish
from glueshift.access.store import EVERYONE, Change, Store, Users
from glueshift.errors import InvalidInputError


@dataclass(frozen=True)
class Changes:
    """The methods run inside `Store.writing`, which repeats them after a conflict."""

    store: Store
    by: Attribution

    def grant(self, wishes: list[Wish]) -> Json:
        store, first = self.store, wishes[0].grant
        holder, scope = Holder(first.user, first.group), parse_scope(first.table)
        users, now = store.users(), store.now()
        if first.expired(now):
            raise InvalidInputError("expires_at is in the past. To end a grant now, revoke it.")
        user_id = users.id_of(holder.user) if holder.user else 0
        notes = _superuser_note(holder.user, users) + self._group_notes(holder.group)
        held = {grant.key: grant for grant in store.grants(holder, scope)}
        judge, added = Judge(store, users, scope), []
        for wish in wishes:
            grant = wish.grant._replace(user_id=user_id)
            if why := judge(grant).why:
                notes.append(f"The grant shows nothing for now: {why}.")
            old = held.get(grant.key)
            if old and old.expires_at and not wish.sets_expiry and not old.expired(now):
                grant = grant._replace(expires_at=old.expires_at)
                notes.append(
                    f"The grant still expires at {spell_time(old.expires_at)}. "
                    "To lift that, set its expiry to `never`."
                )
            if grant != old:
                added.append(grant)
        store.record(Change(granted=added), self.by)
        store.confer_role([holder.user])
        return {
            "added": [grant.to_json() for grant in added],
            "remaining": self._remaining(holder, scope, judge),
            "notes": list(dict.fromkeys(notes)),
        }

    def revoke(self, holder: Holder, scope: Scope, rows: Rows) -> Json:
        store, users = self.store, self.store.users()
        own = [g for g in store.grants(holder) if (g.user, g.group) == (holder.user, holder.group)]
        if not own:
            self._require_known(holder, users)
        on_scope = [grant for grant in own if grant.table == str(scope)]
        removed = [grant for grant in on_scope if _is_chosen(grant, rows)]
        store.record(Change(revoked=removed), self.by)

        notes = _superuser_note(holder.user, users)
        if not on_scope:
            name = holder.user or holder.group
            hint = near_match(str(scope), {grant.table for grant in own}) or near_match(
                name, {g.user if holder.user else g.group for g in store.grants(scope=scope)}
            )
            notes.append(f"{name!r} had no grant of its own on {scope}.{hint}")
        else:
            values = {grant.record_type for grant in on_scope if grant.record_type}
            notes += [
                f"There was no grant of {value!r} to revoke.{near_match(value, values)}"
                for value in rows.record_types
                if value not in values
            ]
        return {
            "removed": [grant.to_json() for grant in removed],
            "remaining": self._remaining(holder, scope, Judge(store, users, scope)),
            "notes": notes,
        }

    def add_members(self, group: str, names: tuple[str, ...]) -> Json:
        users = self.store.users()
        wanted = [Member(name, users.id_of(name), group) for name in dict.fromkeys(names)]
        known = self.store.group_names()
        _refuse_other_case(group, known)
        members = set(self.store.members(Holder("", group)))
        joined = [member for member in wanted if member not in members]
        self.store.record(Change(joined=joined), self.by)
        self.store.confer_role(names)
        notes = [] if group in known else [f"{group!r} is a new group.{near_match(group, known)}"]
        return {"added": [member.user for member in joined], "notes": notes}

    def remove_members(self, group: str, names: tuple[str, ...]) -> Json:
        users, members = self.store.users(), self.store.members(Holder("", group))
        self._require_known(Holder("", group), users)
        inside = {member.user for member in members}
        strangers = [name for name in names if name not in inside]
        for name in strangers:
            users.id_of(name)
        leaving = set(names)
        left = [member for member in members if member.user in leaving]
        self.store.record(Change(left=left), self.by)
        notes = [f"{name!r} was not in {group!r}.{near_match(name, inside)}" for name in strangers]
        return {"removed": sorted({member.user for member in left}), "notes": notes}

    def offboard(self, user: str) -> Json:
        """Works on a user who has already been dropped, too."""
        store, users = self.store, self.store.users()
        # By id too, or what the user held under an earlier name would return with that name.
        user_id = users.ids.get(user)
        revoked = [g for g in store.grants() if g.user == user or g.user_id == user_id]
        left = [m for m in store.members(EVERYONE) if m.user == user or m.user_id == user_id]
        if not (revoked or left):
            users.id_of(user)
        had_role = store.withdraw_role(user)
        leaver = [Member(user, users.ids.get(user, 0), "")] if revoked or left or had_role else []
        store.record(Change(revoked=revoked, left=left, offboarded=leaver), self.by)
        return {
            "removed": [grant.to_json() for grant in revoked],
            "groups": sorted({member.group for member in left}),
            "role_removed": had_role,
            "notes": _superuser_note(user, users),
        }

    def _remaining(self, holder: Holder, scope: Scope, judge: Judge) -> list[Json]:
        """What still lets the holder in, or would once the table is there."""
        grants = held_by(self.store, judge.users, holder, scope)
        return [judge.describe(grant) for grant in grants if not grant.expired(judge.now)]

    def _require_known(self, holder: Holder, users: Users) -> None:
        if holder.user:
            users.id_of(holder.user)
            return
        # A group with no members and no grants ceases to exist, and repeating the call that emptied
        # it must not fail. But a typo must not pass for a revoke.
        known = self.store.group_names()
        if holder.group not in known and not self.store.group_ever_existed(holder.group):
            raise InvalidInputError(
                f"There is no group {holder.group!r}.{near_match(holder.group, known)}"
            )

    def _group_notes(self, group: str) -> list[str]:
        if not group or self.store.members(Holder("", group)):
            return []
        known = self.store.group_names()
        _refuse_other_case(group, known)
        return [f"The group {group!r} has no members yet.{near_match(group, known)}"]


def _is_chosen(grant: Grant, rows: Rows) -> bool:
    if rows.record_types:
        return grant.record_type in rows.record_types
    return grant.all_rows or not rows.all_rows


def _refuse_other_case(group: str, known: set[str]) -> None:
    if group not in known and group.lower() in {name.lower() for name in known}:
        raise InvalidInputError(f"Group names are exact.{near_match(group, known)}")


def _superuser_note(user: str, users: Users) -> list[str]:
    if user in users.superusers:
        return [f"{user!r} is a superuser, and can read every copy whatever the grants say."]
    return []
