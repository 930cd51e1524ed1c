"""The one way from requested grants to a checked change, for `grant`, `plan` and `apply` alike."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from glueshift.access.model import Grant, GrantKey, Group, Holder, HolderName, near_match
from glueshift.access.requests import RequestedGrant
from glueshift.access.store import Store
from glueshift.errors import InvalidInputError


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
        elif holder.name not in self.groups and not self._store.group_ever_existed(holder.name):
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


def no_members_note(group: str, others: Iterable[str]) -> str:
    return f"The group {group!r} has no members yet.{near_match(group, others)}"
