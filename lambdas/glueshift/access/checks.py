"""The one way from requested grants to a checked change, for `grant`, `plan` and `apply` alike."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from glueshift.access.model import (
    Grant,
    GrantKey,
    Group,
    Holder,
    HolderName,
    Scope,
    Users,
    near_match,
)
from glueshift.access.requests import RequestedGrant
from glueshift.access.store import Store
from glueshift.access.visibility import Statuses
from glueshift.errors import InvalidInputError
from glueshift.text import counted

MAX_NOTES = 20  # of one kind
_MAX_HINTS = 5  # each reads every known name, while other changes wait


class Holders:
    """Checks the users and groups that a request names."""

    def __init__(self, store: Store) -> None:
        self.users = store.users()
        self._store = store

    @cached_property
    def groups(self) -> set[str]:
        return self._store.group_names()

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {name.lower(): name for name in self.groups}

    def admit(self, holder: HolderName) -> Holder:
        """One that is to be given something. A group may be new, unless only in its case."""
        if not isinstance(holder, Group):
            return self.users.find(holder.name)
        spelling = self._spellings.setdefault(holder.name.lower(), holder.name)
        if holder.name != spelling and holder.name not in self.groups:
            raise InvalidInputError(
                f"Group names are exact. Did you mean {spelling!r}? "
                "To change a name's case, first remove the group's members and grants."
            )
        return holder

    def require_known(self, holder: HolderName) -> None:
        """One that is to lose something: a typo must not pass for a revoke."""
        if not isinstance(holder, Group):
            self.users.find(holder.name)
        # A group with no members and no grants ceases to exist, and repeating the call that emptied
        # it must not fail.
        elif holder.name not in self.groups and holder.name not in self._store.logged_names(
            "group"
        ):
            raise InvalidInputError(
                f"There is no group {holder.name!r}.{near_match(holder.name, self.groups)}"
            )


@dataclass(frozen=True, slots=True)
class CheckedGrant:
    requested: RequestedGrant
    before: Grant | None
    after: Grant

    @property
    def keeps_expiry(self) -> bool:
        return self.after.expires_at is not None and not self.requested.sets_expiry

    def stays_expired(self, now: datetime) -> bool:
        """Leaving the expiry out never brings a grant back."""
        return self.keeps_expiry and self.after.expired(now)


class Comparison:
    """Requested grants, each checked and set beside the grant that is held.

    With an origin, new grants carry it, and only grants that carry it change.
    """

    def __init__(self, holders: Holders, held: Iterable[Grant], origin: str | None = None) -> None:
        self.checked: dict[GrantKey, CheckedGrant] = {}
        self.unrequested = {grant.key: grant for grant in held}
        self._holders, self._origin = holders, origin

    def manages(self, grant: Grant) -> bool:
        return self._origin in (None, grant.origin)

    def add(self, requested: RequestedGrant) -> CheckedGrant:
        key = (self._holder(requested), requested.scope, requested.rows)
        if first := self.checked.get(key):
            if first.requested.expires_at != requested.expires_at:
                raise InvalidInputError(
                    f"line {requested.line}: repeats line {first.requested.line} "
                    "with another expiry. Keep one."
                )
            return first
        before = self.unrequested.pop(key, None)
        after = before or Grant(*key, requested.expires_at, self._origin)
        if before and requested.sets_expiry and self.manages(before):
            after = replace(before, expires_at=requested.expires_at)
        checked = self.checked[key] = CheckedGrant(requested, before, after)
        return checked

    def _holder(self, requested: RequestedGrant) -> Holder:
        try:
            return self._holders.admit(requested.holder)
        except InvalidInputError as error:
            if requested.line is None:
                raise
            where = f"line {requested.line}: {requested.holder.kind}"
            raise InvalidInputError(f"{where}: {error}") from error


def hinted(notes: Mapping[str, str], known: Iterable[str]) -> list[str]:
    """The note on each name, the first few with a near match."""
    return [
        note + (near_match(name, known) if number < _MAX_HINTS else "")
        for number, (name, note) in enumerate(notes.items())
    ]


def no_members_notes(groups: Iterable[str], others: set[str]) -> list[str]:
    return _few(hinted({g: f"The group {g!r} has no members yet." for g in groups}, others))


def grant_notes(store: Store, granted: Sequence[Grant], statuses: Statuses) -> list[str]:
    """Where these grants will not do what was likely meant."""
    idle = Counter((g.scope, why) for g in granted if (why := statuses.of(g).why))
    known = known_scopes(store) if idle else set()
    notes = []
    for number, ((scope, why), count) in enumerate(idle.items()):
        subject = "The grant" if len(granted) == 1 else f"{counted(count, 'grant')} on {scope}"
        unknown = number < _MAX_HINTS and str(scope) not in known
        hint = near_match(str(scope), known) if unknown else ""
        notes.append(f"{subject} {'shows' if count == 1 else 'show'} nothing for now: {why}.{hint}")
    literal = [
        f"{value!r} is one record type, taken literally: not a list or a pattern. "
        "Grant each value on its own, or all rows."
        for value in dict.fromkeys(grant.record_type or "" for grant in granted)
        if re.search(r"[,;|*]|^%$", value)
    ]
    return _few(notes) + _few(literal)


def rename_notes(holders: Iterable[Holder], users: Users) -> list[str]:
    return _few(
        [
            f"{holder.name!r} was renamed to {name!r}, or was dropped and {name!r} got its id. "
            "What was given to one name counts only while the user has that name."
            for holder in dict.fromkeys(holders)
            if (name := users.renamed_to(holder))
        ]
    )


def known_scopes(store: Store) -> set[str]:
    """Every table that ever had a view, and its database."""
    tables = store.views(None)
    return {*map(str, tables), *(str(Scope(table.database, None)) for table in tables)}


def _few(notes: list[str]) -> list[str]:
    more = len(notes) - MAX_NOTES
    return notes if more <= 0 else [*notes[:MAX_NOTES], f"And {counted(more, 'more such note')}."]
