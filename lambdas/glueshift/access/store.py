"""Reads and writes the permission tables. Every change is appended to the audit log first."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import TypeVar

from glueshift.access.model import Grant, Member, Scope, near_match
from glueshift.access.requests import Attribution, Holder
from glueshift.access.visibility import ViewState
from glueshift.errors import InvalidInputError
from glueshift.warehouse.connection import Connection, retrying
from glueshift.warehouse.sql import Sql, comma, fill, identifier, placeholders

T = TypeVar("T")

EVERYONE = Holder("", "")
_ATTEMPTS = 8
_BATCH = 1000  # rows in a statement; the protocol allows 32,767 parameters


@dataclass(frozen=True)
class Users:
    ids: dict[str, int]
    superusers: frozenset[str]
    reserved: frozenset[str]

    def id_of(self, user: str) -> int:
        if user in self.reserved:
            raise InvalidInputError(
                f"{user!r} is one of this deployment's own users, not a reader."
            )
        if user not in self.ids:
            raise InvalidInputError(
                f"Redshift has no user {user!r}. Names are exact, and a group must be named as one."
                + near_match(user, self.ids)
            )
        return self.ids[user]

    def is_current(self, held: Grant | Member) -> bool:
        """False if its user was dropped, even if there is a new one of that name."""
        return not held.user or self.ids.get(held.user) == held.user_id


@dataclass(frozen=True)
class Change:
    granted: Sequence[Grant] = ()  # new, or on new terms
    revoked: Sequence[Grant] = ()
    joined: Sequence[Member] = ()
    left: Sequence[Member] = ()
    offboarded: Sequence[Member] = ()

    def entries(self) -> Iterator[tuple[str, Grant]]:
        yield from (("grant", grant) for grant in self.granted)
        yield from (("revoke", grant) for grant in self.revoked)
        for action, members in (
            ("group_add", self.joined),
            ("group_remove", self.left),
            ("offboard", self.offboarded),
        ):
            yield from ((action, Grant(*member, "", False, "", None)) for member in members)


@dataclass(frozen=True)
class Store:
    connection: Connection
    clock: Callable[[], float]

    def now(self) -> datetime:
        return datetime.fromtimestamp(self.clock(), UTC)

    def writing(self, work: Callable[[], T]) -> T:
        """One writer at a time. The lock comes first, so the snapshot has the last one's commit."""

        def locked() -> T:
            self.connection.run("lock_mutex")
            return work()

        return self.reading(locked)

    def reading(self, work: Callable[[], T]) -> T:
        def attempt() -> T:
            with self.connection.transaction():
                return work()

        return retrying(attempt, _ATTEMPTS)

    def users(self) -> Users:
        rows, names = self.connection.run("users"), self.connection.names
        return Users(
            {name: user_id for name, user_id, _ in rows},
            frozenset(name for name, _, superuser in rows if superuser),
            frozenset({names.sync_user, names.permissions_user}),
        )

    def role_holders(self) -> set[str]:
        role = self.connection.names.reader_role
        return {name for (name,) in self.connection.run("role_holders", role)}

    def grants(
        self, holder: Holder = EVERYONE, scope: Scope | None = None, page: range | None = None
    ) -> list[Grant]:
        """Those that bear on the holder and the scope: a group's for its members, DB.* too."""
        rows = self.connection.run(
            "grants",
            *filters(holder, scope),
            holder.user,
            page=fill("grants_page", **window(page)) if page else Sql(""),
        )
        # A large table repeats few strings, so share them, and free each row as it is converted.
        rows.reverse()
        return [Grant(*map(_shared, rows.pop())) for _ in range(len(rows))]

    def members(self, holder: Holder) -> list[Member]:
        return [Member(*row) for row in self.connection.run("members", holder.user, holder.group)]

    def group_names(self) -> set[str]:
        return {name for (name,) in self.connection.run("group_names")}

    def group_ever_existed(self, group: str) -> bool:
        return bool(self.connection.run("group_in_history", group))

    def views(self, at: datetime, table: str = "") -> dict[str, ViewState]:
        """How each view stood. Columns are read only where one table is asked for."""
        rows = self.connection.run("views_at", table, naive(at), table)
        closed = self.connection.run("closed_at", naive(at), naive(at))
        return {
            name: ViewState("closed" if closed else status, column, tuple(json.loads(columns)))
            for name, status, column, columns in rows
        }

    def last_change(self) -> tuple[int, datetime]:
        ((change_id, changed_at),) = self.connection.run("last_change")
        return change_id, (changed_at or datetime.min).replace(tzinfo=UTC)  # noqa: DTZ901

    def record(self, change: Change, by: Attribution) -> None:
        if next(change.entries(), None) is None:
            return
        last_id, last_time = self.last_change()
        # Functions' clocks differ a little, and history must not run backwards.
        time = max(self.now(), last_time + timedelta(microseconds=1))
        stamp = (last_id + 1, naive(time), by.request_id, by.claimed_actor, by.reason)
        self.insert(
            "append_audit", ((*stamp, action, *grant) for action, grant in change.entries())
        )
        for template, needed in (
            ("delete_logged_grants", change.granted or change.revoked),
            ("insert_logged_grants", change.granted),
            ("delete_logged_members", change.left),
            ("insert_logged_members", change.joined),
        ):
            if needed:
                self.connection.run(template, last_id + 1)

    def confer_role(self, users: Iterable[str]) -> None:
        named = set(filter(None, users))
        for batch in _batches(sorted(named and named - self.role_holders()), _BATCH):
            self.connection.run("confer_role", users=comma(map(identifier, batch)))

    def withdraw_role(self, user: str) -> bool:
        if held := user in self.role_holders():
            self.connection.run("withdraw_role", user=identifier(user))
        return held

    def insert(self, template: str, rows: Iterable[Sequence[object]]) -> None:
        for batch in _batches(rows, _BATCH):
            row = Sql(f"({placeholders(len(batch[0]))})")
            values = [value for row in batch for value in row]
            self.connection.run(template, *values, rows=comma([row] * len(batch)))


def filters(holder: Holder, scope: Scope | None) -> tuple[str, ...]:
    if scope is None:
        return holder.user, holder.group, "", "", ""
    within = "" if scope.table else scope.whole_database.removesuffix("*")
    return holder.user, holder.group, str(scope), scope.whole_database, within


def window(page: range) -> dict[str, Sql]:
    return {"limit": Sql(str(len(page))), "offset": Sql(str(page.start))}


def naive(time: datetime) -> datetime:
    """For a TIMESTAMP column, all of which hold UTC."""
    return time.astimezone(UTC).replace(tzinfo=None)


def _shared(value: T) -> T:
    return sys.intern(value) if isinstance(value, str) else value  # type: ignore[return-value]


def _batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch
