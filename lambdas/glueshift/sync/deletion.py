"""What to do about a table that the catalog says does not exist."""

from collections.abc import Iterable

from glueshift.config.settings import Sync
from glueshift.planning.desired import Hold, State
from glueshift.sync.ledger import Entry
from glueshift.text import iso_time

BRAKE_WINDOW = 24 * 3600
BRAKE_MINIMUM = 10


class BrakeHold(Hold):
    """Held only because too many tables went at once."""


def hold_missing(sync: Sync, since: float, now: float) -> Hold | None:
    """None once the table may be dropped."""
    if sync.keep_deleted:
        return Hold(
            State.RETAINED,
            'It was deleted from the catalog, and on_delete is "keep". '
            "Remove its view and last copy with `glueshift purge`.",
        )
    if now < since + sync.delete_grace:
        return Hold(
            State.RETAINED,
            "It was deleted from the catalog. Its view and last copy stay until "
            f"{iso_time(since + sync.delete_grace)}, in case it comes back.",
        )
    return None


def brake(sync: Sync, entries: Iterable[Entry], now: float) -> BrakeHold | None:
    total = deleted = 0
    for entry in entries:
        if entry.dropped_at is not None and entry.dropped_at > now - BRAKE_WINDOW:
            total, deleted = total + 1, deleted + 1
        elif entry.view:
            total += 1
            going = entry.suspected or entry.missing_since is not None
            # A degraded one was dropped already; only its empty view stays, for a dependent.
            deleted += going and entry.state != State.DEGRADED
    if deleted < BRAKE_MINIMUM or deleted * 100 <= total * sync.max_delete_percent:
        return None
    return BrakeHold(
        State.RETAINED,
        f"The deletion brake holds it: {deleted} of {total} tables left the catalog, more than "
        f"max_delete_percent ({sync.max_delete_percent}%). If that was meant, run "
        "`glueshift purge --deleted --yes`.",
    )
