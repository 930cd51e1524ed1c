"""Answers about access: the list of grants, one user's view of a table, and the past."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime

from glueshift.access.model import Grant, Json, Scope, near_match, parse_scope, spell_time
from glueshift.access.requests import Holder
from glueshift.access.store import Store, Users, filters, naive, window
from glueshift.access.visibility import (
    ACTIVE,
    Standing,
    described,
    replay,
    sight,
    standing,
    view_fault,
)
from glueshift.errors import InvalidInputError
from glueshift.paging import PAGE_ROWS, fitting, offset_in
from glueshift.table_names import TableName
from glueshift.warehouse.sql import relation

Cursor = tuple[int, int] | None

# Later than any clock, for "as things stand".
LATEST = datetime(9999, 1, 1, tzinfo=UTC)
EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)

_ORPHANED = Standing(
    "dormant", "its user was dropped or renamed; a new user of that name inherits nothing"
)


class Judge:
    """Says how each grant stands now."""

    def __init__(self, store: Store, users: Users, scope: Scope | None) -> None:
        self.users = users
        self.now = store.now()
        self._only = scope.table if scope else None
        self._views = store.views(LATEST, str(self._only or ""))
        self._tables: dict[str, list[TableName]] = defaultdict(list)
        for name in map(TableName.parse, self._views):
            self._tables[name.database].append(name)

    def __call__(self, grant: Grant) -> Standing:
        if not self.users.is_current(grant):
            return _ORPHANED
        scope = parse_scope(grant.table)
        one = scope.table or self._only
        tables = [one] if one else self._tables[scope.database] or [TableName(scope.database, "")]
        for table in tables:
            verdict = standing(grant, table, self._views.get(str(table)), self.now)
            if verdict.status != "dormant":
                return verdict
        return verdict if one else Standing("dormant", "it opens no table of the database")

    def describe(self, grant: Grant) -> Json:
        return described(grant, self(grant)) | {"orphaned": not self.users.is_current(grant)}


def held_by(store: Store, users: Users, holder: Holder, scope: Scope) -> list[Grant]:
    """Leaves out what belonged to an earlier user of the same name."""
    groups = {m.group for m in store.members(holder) if users.is_current(m)} | {holder.group}
    return sorted(
        (
            grant
            for grant in store.grants(holder, scope)
            if (grant.group in groups if grant.group else users.is_current(grant))
        ),
        key=lambda grant: (grant.group, grant.table, grant.record_type or ""),
    )


@dataclass(frozen=True)
class Reports:
    """The methods run inside `Store.reading`, so each sees one state."""

    store: Store

    def grants(
        self, holder: Holder, scope: Scope | None, expiring_by: datetime | None, cursor: Cursor
    ) -> Json:
        change_id, _ = self.store.last_change()
        offset = offset_in(cursor, change_id)
        judge = Judge(self.store, self.store.users(), scope)
        grants = self.store.grants(holder, scope, range(offset, offset + PAGE_ROWS + 1))
        if holder.user and not (grants or offset):
            judge.users.id_of(holder.user)
        page = fitting(map(judge.describe, grants))
        return {
            "grants": [
                row
                for row, grant in zip(page, grants, strict=False)
                if not expiring_by or (grant.expired(expiring_by) and not grant.expired(judge.now))
            ],
            "next": f"{change_id}:{offset + len(page)}" if len(page) < len(grants) else None,
        }

    def groups(self, holder: Holder, cursor: Cursor) -> Json:
        change_id, _ = self.store.last_change()
        offset, users = offset_in(cursor, change_id), self.store.users()
        known = self.store.group_names()
        if holder.group and holder.group not in known:
            raise InvalidInputError(
                f"There is no group {holder.group!r}.{near_match(holder.group, known)}"
            )
        rows = [
            {"group": member.group, "user": member.user, "orphaned": not users.is_current(member)}
            for member in self.store.members(holder)
        ]
        page = fitting(rows[offset:])
        more = offset + len(page) < len(rows)
        return {"members": page, "next": f"{change_id}:{offset + len(page)}" if more else None}

    def explain(self, user: str, table: TableName) -> Json:
        store, users = self.store, self.store.users()
        users.id_of(user)
        name = store.connection.names.view(table)
        exists = store.connection.run("find_relation", name.schema, name.name)
        view = store.views(LATEST, str(table)).get(str(table))
        if not exists and not view_fault(view):
            view = None  # dropped by hand
        grants = held_by(store, users, Holder(user, ""), Scope(table.database, table))
        seen = sight(grants, table, view, store.now())

        why = [
            f"{fault.capitalize()}. See `glueshift status`."
            for fault in [view_fault(view)]
            if fault
        ]
        if not grants:
            why.append(f"No grant gives {user!r} this table.")
        elif not (seen["all_rows"] or seen["record_types"]):
            why += sorted({f"A grant is {g['status']}: {g['why']}." for g in seen["grants"]})
        if user not in store.role_holders() | users.superusers:
            role = store.connection.names.reader_role
            why.append(
                f"{user!r} has no role {role}, so the view is refused. Any grant confers it."
            )
            seen |= {"all_rows": False, "record_types": [], "columns": []}
        return {
            "user": user,
            "table": str(table),
            "view": relation(name) if exists else None,
            "record_type_column": (view.record_type_column or None) if view else None,
            **seen,
            "why_empty": why,
            "superuser": user in users.superusers,
        }

    def audit(
        self, holder: Holder, scope: Scope | None, since: datetime, until: datetime, cursor: Cursor
    ) -> Json:
        """The log only grows, so a page starts at a change and skips the rows already sent."""
        first, skip = cursor or (0, 0)
        rows = self.store.connection.run(
            "audit",
            *filters(holder, scope),
            *(first, naive(since), naive(until)),
            **window(range(skip, skip + PAGE_ROWS + 1)),
        )
        page = fitting(
            {
                "change": change_id,
                "time": spell_time(time.replace(tzinfo=UTC)),
                "action": action,
                **Grant(*grant).to_json(),
                "reason": reason or None,
                "claimed_actor": actor or None,
                "request_id": request_id,
            }
            for change_id, time, request_id, actor, reason, action, *grant in rows
        )
        if len(page) == len(rows):
            return {"entries": page, "next": None}
        last = page[-1]["change"]
        sent = sum(entry["change"] == last for entry in page) + (skip if last == first else 0)
        return {"entries": page, "next": f"{last}:{sent}"}

    def as_of(self, table: TableName, at: datetime, user: str, cursor: Cursor) -> Json:
        store, scope = self.store, Scope(table.database, table)
        if at > store.now():
            raise InvalidInputError(f"{spell_time(at)} is in the future. Give a past time, in UTC.")
        view = store.views(at, str(table)).get(str(table))
        log = store.connection.run("history_of_access", naive(at), str(table), scope.whole_database)
        users, readers = store.users(), []
        held = replay((action, Grant(*entry)) for action, *entry in log)
        for (name, user_id), grants in sorted(held.items()):
            active = [grant for grant in grants if standing(grant, table, view, at) is ACTIVE]
            if active and user in ("", name):
                seen = sight(active, table, view, at)
                del seen["columns"]
                readers.append({"user": name, **seen, "dropped": users.ids.get(name) != user_id})
        offset = cursor[1] if cursor else 0
        page = fitting(readers[offset:])
        return {
            "table": str(table),
            "as_of": spell_time(at),
            "why_empty": view_fault(view),
            "record_type_column": (view.record_type_column or None) if view else None,
            "columns": list(view.columns) if view else [],
            "readers": page,
            "next": f"0:{offset + len(page)}" if offset + len(page) < len(readers) else None,
        }
