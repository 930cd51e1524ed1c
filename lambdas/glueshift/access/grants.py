"""Granting and revoking. Each change commits together with its audit rows."""

import difflib
from collections.abc import Callable
from dataclasses import astuple, dataclass
from datetime import UTC, datetime

from glueshift.errors import InvalidInputError
from glueshift.warehouse.connection import Connection, retrying
from glueshift.warehouse.sql import identifier


@dataclass(frozen=True)
class Grant:
    table: str
    all_rows: bool
    record_type_column: str
    record_type: str | None


@dataclass(frozen=True)
class Change:
    changed: list[Grant]
    remaining: list[Grant]


@dataclass(frozen=True)
class Grants:
    connection: Connection
    clock: Callable[[], float]
    request_id: str

    def grant(self, user: str, table: str, wanted: list[Grant]) -> Change:
        def work(user_id: int, held: list[Grant]) -> list[Grant]:
            added = [grant for grant in dict.fromkeys(wanted) if grant not in held]
            for grant in added:
                self.connection.run("insert_grant", user, user_id, *astuple(grant))
            self.connection.run("confer_role", user=identifier(user))
            return added

        return self._change("grant", user, table, work)

    def revoke(self, user: str, table: str, chosen: Callable[[Grant], bool]) -> Change:
        def work(_: int, held: list[Grant]) -> list[Grant]:
            removed = list(filter(chosen, held))
            for grant in removed:
                self.connection.run(
                    "delete_grant", user, *astuple(grant)[:3], grant.record_type or ""
                )
            return removed

        return self._change("revoke", user, table, work)

    def _change(
        self, action: str, user: str, table: str, work: Callable[[int, list[Grant]], list[Grant]]
    ) -> Change:
        run = self.connection.run

        def held(user_id: int) -> list[Grant]:
            return [Grant(*row) for row in run("grants_held", user, user_id, table)]

        def attempt() -> Change:
            with self.connection.transaction():
                run("lock_mutex")  # first, so that the snapshot holds the last writer's commit
                user_id = self._user_id(user)
                changed = work(user_id, held(user_id))
                change_id = run("last_change")[0][0] + 1
                now = datetime.fromtimestamp(self.clock(), UTC).replace(tzinfo=None)
                for grant in changed:
                    row = (change_id, now, action, user, user_id, *astuple(grant), self.request_id)
                    run("insert_audit", *row)
                return Change(changed, held(user_id))

        return retrying(attempt, attempts=8)

    def _user_id(self, user: str) -> int:
        users: dict[str, int] = {row[0]: row[1] for row in self.connection.run("users")}
        if user in users:
            return users[user]
        near = difflib.get_close_matches(user, users, n=1)
        hint = f"Did you mean {near[0]!r}?" if near else "Create it first."
        raise InvalidInputError(f"Redshift has no user {user!r}. {hint}")
