"""Many grants at once: check them all, work out the difference, and commit all or nothing."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice

from glueshift.access import mirror, uploads
from glueshift.access.checks import CheckedGrant, Comparison, Holders, grant_notes, no_members_notes
from glueshift.access.model import (
    Attribution,
    AuditEntry,
    Grant,
    Granted,
    GrantKey,
    Group,
    RecordType,
    Revoked,
    Selection,
)
from glueshift.access.replies import ApplyReply, ChangeJson, PlanReply, grant_json
from glueshift.access.requests import GrantList, GrantParser
from glueshift.access.store import Store
from glueshift.access.visibility import Statuses
from glueshift.config import Config
from glueshift.errors import InvalidInputError
from glueshift.inputs import Section
from glueshift.paging import Cursor, fitting, next_cursor, offset_in
from glueshift.text import counted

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
            raise InvalidInputError("Nothing was changed.", *lines, *more)


@dataclass(frozen=True)
class Difference:
    added: list[Grant]
    changed: list[Grant]  # a new expiry
    removed: list[Grant]
    unchanged: int
    brake: str | None
    notes: list[str]

    def reply(self, offset: int = 0) -> ApplyReply:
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
                ChangeJson(change=kind, **grant_json(grant))
                for kind, grant in islice(steps, offset, None)
            ),
        }

    def __len__(self) -> int:
        return len(self.added) + len(self.changed) + len(self.removed)


def too_many(count: int) -> InvalidInputError:
    return InvalidInputError(
        f"One apply takes up to {MAX_ROWS:,} rows, and this has {count:,} or more. "
        "Grant to groups or on DB.*, or split the file and apply its parts without --prune."
    )


def upload(store: Store, _by: Attribution, upload_id: str, part: int, data: str) -> dict[str, str]:
    uploads.check_size(store.upload_size(upload_id) + len(data))
    store.add_upload_part(upload_id, part, data)
    return {}


def plan(store: Store, config: Config, listed: GrantList, cursor: Cursor | None) -> PlanReply:
    change_id, _ = store.last_change()
    offset, difference = offset_in(cursor, change_id), _difference(store, config, listed)
    reply = difference.reply(offset)
    end = offset + len(reply["changes"])
    return {**reply, "next": next_cursor(change_id, end, len(difference))}


def apply(
    store: Store, by: Attribution, config: Config, listed: GrantList, allow_mass_revoke: bool
) -> ApplyReply:
    difference = _difference(store, config, listed)
    if difference.brake and not allow_mass_revoke:
        raise InvalidInputError(f"Nothing was changed. {difference.brake}")
    granted = difference.added + difference.changed
    change: list[AuditEntry] = [*map(Granted, granted), *map(Revoked, difference.removed)]
    mirrored = mirror.commit(store, by, change, holders := {g.holder for g in difference.added})
    difference.notes.extend(mirrored.notes + mirror.lag_notes(holders, config.role_sync_interval))
    return difference.reply()


def _difference(store: Store, config: Config, listed: GrantList) -> Difference:
    holders = Holders(store)
    # A dropped user's grants are in no export, and open nothing: offboard removes them.
    # A renamed user's would return with the name, so they are pruned like any other.
    held = [g for g in store.grants(Selection()) if not holders.users.is_dropped(g.holder)]
    comparison = Comparison(holders, held, listed.origin)
    rows = uploads.unpack(store, listed.upload_id) if listed.upload_id else listed.inline
    _add_rows(comparison, rows, GrantParser(config))
    checked = comparison.checked.values()
    new = [one for one in checked if one.before is None]
    changed = [one.after for one in checked if one.before and one.before != one.after]
    unlisted = list(filter(comparison.manages, comparison.unrequested.values()))
    _refuse_lost_zeros(new, unlisted)

    groups = {holder.name for holder, _, _ in comparison.checked if isinstance(holder, Group)}
    with_members = {member.group.name for member in store.members(Selection())}
    notes, now = no_members_notes(sorted(groups - with_members), with_members), store.now()
    if granted := [one.after for one in new] + changed:
        notes += grant_notes(store, granted, Statuses(holders.users, now, store.views(None), None))
    expired = sum(one.stays_expired(now) for one in checked)
    if expired:
        notes.append(
            f"{counted(expired, 'listed grant')} expired, and a blank expiry renews nothing. "
            "Write a new one, or `never`."
        )
    if kept := sum(one.keeps_expiry for one in checked) - expired:
        keep = "keeps its" if kept == 1 else "keep their"
        notes.append(f"{counted(kept, 'grant')} {keep} expiry. Write `never` to lift one.")
    if unlisted and not listed.prune:
        are, them = ("is", "it") if len(unlisted) == 1 else ("are", "them")
        notes.append(
            f"{counted(len(unlisted), 'grant')} {are} not in the list. --prune would revoke {them}."
        )
    removed = unlisted if listed.prune else []
    brake = _brake(len(removed), sum(map(comparison.manages, held)), empty=not checked)
    unchanged = len(checked) - len(new) - len(changed)
    return Difference([one.after for one in new], changed, removed, unchanged, brake, notes)


def _add_rows(comparison: Comparison, rows: Iterable[object], parser: GrantParser) -> None:
    """Raises at the end, if any row was wrong."""
    faults = Faults()
    for number, values in enumerate(rows, 1):
        if number > MAX_ROWS:
            raise too_many(number)
        line = values.get("line", number) if isinstance(values, dict) else number
        try:
            row = Section(f"line {line}", values)
            comparison.add(parser.row(row, row.integer("line", number)))
        except InvalidInputError as error:
            faults.add(number, str(error))
    faults.check()


def _refuse_lost_zeros(new: Iterable[CheckedGrant], unlisted: list[Grant]) -> None:
    """A spreadsheet turns 007 into 7, which may well be somebody else's record type."""
    padded: dict[GrantKey, str] = {
        (g.holder, g.scope, replace(g.rows, value=value.lstrip("0") or "0")): value
        for g in unlisted
        if isinstance(g.rows, RecordType) and (value := g.rows.value).isdigit() and value[0] == "0"
    }
    faults = Faults()
    for number, one in enumerate(new if padded else ()):
        if granted := padded.get(one.after.key):
            faults.add(
                number,
                f"line {one.requested.line}: has {one.after.record_type!r} where {granted!r} is "
                "granted, as if a spreadsheet dropped its leading zeros. Restore them, or revoke "
                "that grant first.",
            )
    faults.check()


def _brake(removed: int, held: int, *, empty: bool) -> str | None:
    if removed and (empty or (removed >= BRAKE_MINIMUM and removed * 100 > held * BRAKE_PERCENT)):
        return (
            f"This would revoke {removed:,} of {counted(held, 'grant')}. "
            "If that is meant, pass --allow-mass-revoke (allow_mass_revoke in a payload)."
        )
    return None
