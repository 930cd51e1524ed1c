"""Many grants at once: check them all, work out the difference, and commit all or nothing."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from glueshift.access.model import Grant, Json, near_match
from glueshift.access.requests import Binder, Wish
from glueshift.access.store import Users
from glueshift.config import Config
from glueshift.errors import InvalidInputError
from glueshift.inputs import Section
from glueshift.paging import fitting

MAX_ROWS = 250_000
MAX_FAULTS = 20
BRAKE_MINIMUM = 10
BRAKE_PERCENT = 25


@dataclass
class Faults:
    """Collects what is wrong with a list, so that one run shows more than the first mistake."""

    found: list[tuple[int, str]] = field(default_factory=list)

    def add(self, line: int, problem: str) -> None:
        self.found.append((line, problem))
        if len(self.found) > MAX_FAULTS:
            self.check()

    def check(self) -> None:
        if self.found:
            lines = [problem for _, problem in sorted(self.found)[:MAX_FAULTS]]
            more = ["There are more."] if len(self.found) > MAX_FAULTS else []
            raise InvalidInputError("\n".join(["Nothing was changed.", *lines, *more]))


@dataclass(frozen=True)
class Difference:
    added: list[Grant]
    changed: list[Grant]  # a new expiry
    removed: list[Grant]
    unchanged: int
    brake: str | None
    notes: list[str]

    def reply(self, offset: int = 0) -> Json:
        kinds = {"add": self.added, "change": self.changed, "remove": self.removed}
        steps = ((kind, grant) for kind, grants in kinds.items() for grant in grants)
        return {
            "added": len(self.added),
            "changed": len(self.changed),
            "removed": len(self.removed),
            "unchanged": self.unchanged,
            "brake": self.brake,
            "notes": self.notes,
            "changes": fitting(
                {"change": kind, **grant.to_json()} for kind, grant in islice(steps, offset, None)
            ),
        }

    def __len__(self) -> int:
        return len(self.added) + len(self.changed) + len(self.removed)


def too_many(count: int) -> InvalidInputError:
    return InvalidInputError(
        f"One apply takes up to {MAX_ROWS:,} rows, and this has {count:,} or more. "
        "Grant to groups or on DB.*, or split the file and apply its parts without --prune."
    )


def read_wishes(rows: Iterable[object], config: Config, users: Users) -> Iterator[Wish]:
    """Raises at the end, if any row was wrong."""
    binder, faults = Binder(config), Faults()
    for number, values in enumerate(rows, 1):
        if number > MAX_ROWS:
            raise too_many(number)
        line = values.get("line", number) if isinstance(values, dict) else number
        try:
            row = Section(f"line {line}", values)
            wish = binder.file_row(row, row.integer("line", number))
            if wish.grant.user:
                user_id = row.parsed("user", users.id_of)
                wish = wish._replace(grant=wish.grant._replace(user_id=user_id))
            yield wish
        except InvalidInputError as error:
            faults.add(number, str(error))
    faults.check()


def difference(
    wishes: Iterable[Wish], held: list[Grant], groups: set[str], *, prune: bool, origin: str
) -> Difference:
    """With an origin, new grants carry it, and only grants that carry it change or go."""
    wanted = _by_key(wishes)
    changed, unlisted, unchanged, kept_expiry = [], [], 0, 0
    mine = [grant for grant in held if origin in ("", grant.origin)]
    listed_groups = {wish.grant.group for wish in wanted.values()}
    for grant in {grant.key: grant for grant in held}.values():
        wish, ours = wanted.pop(grant.key, None), origin in ("", grant.origin)
        if wish is None:
            unlisted += [grant] if ours else []
        elif ours and wish.sets_expiry and wish.grant.expires_at != grant.expires_at:
            changed.append(grant._replace(expires_at=wish.grant.expires_at))
        else:
            unchanged += 1
            kept_expiry += bool(grant.expires_at and not wish.sets_expiry)
    _refuse_lost_zeros(wanted.values(), unlisted)

    notes = [
        f"The group {group!r} has no members yet.{near_match(group, groups)}"
        for group in sorted(listed_groups - groups - {""})[:MAX_FAULTS]
    ]
    if kept_expiry:
        notes.append(f"{kept_expiry:,} grants keep their expiry. Write `never` to lift one.")
    if unlisted and not prune:
        notes.append(f"{len(unlisted):,} grants are not in the list. --prune would revoke them.")
    removed = unlisted if prune else []
    added = [
        wish.grant._replace(origin=origin) if origin else wish.grant for wish in wanted.values()
    ]
    brake = _brake(len(removed), len(mine), empty=not listed_groups)
    return Difference(added, changed, removed, unchanged, brake, notes)


def _by_key(wishes: Iterable[Wish]) -> dict[tuple[object, ...], Wish]:
    wanted: dict[tuple[object, ...], Wish] = {}
    faults = Faults()
    for wish in wishes:
        first = wanted.setdefault(wish.grant.key, wish)
        if first.grant != wish.grant:
            faults.add(
                wish.line,
                f"line {wish.line}: repeats line {first.line} with another expiry. Keep one.",
            )
    faults.check()
    return wanted


def _refuse_lost_zeros(new: Iterable[Wish], unlisted: list[Grant]) -> None:
    """A spreadsheet turns 007 into 7, which may well be somebody else's record type."""
    padded = {
        grant._replace(record_type=value.lstrip("0") or "0").key: value
        for grant in unlisted
        if (value := grant.record_type or "").isdigit() and value.startswith("0")
    }
    faults = Faults()
    for wish in new if padded else ():
        if granted := padded.get(wish.grant.key):
            faults.add(
                wish.line,
                f"line {wish.line}: has {wish.grant.record_type!r} where {granted!r} is granted, "
                "as if a spreadsheet dropped its leading zeros. Restore them, or revoke that "
                "grant first.",
            )
    faults.check()


def _brake(removed: int, held: int, *, empty: bool) -> str | None:
    if removed and (empty or (removed >= BRAKE_MINIMUM and removed * 100 > held * BRAKE_PERCENT)):
        return (
            f"This would revoke {removed:,} of {held:,} grants. "
            "If that is meant, pass --allow-mass-revoke (allow_mass_revoke in a payload)."
        )
    return None
