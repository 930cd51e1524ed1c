"""Decides, from the ledger and the catalog alone, whether a table needs Redshift at all."""

from dataclasses import dataclass
from typing import Literal

from glueshift.catalog.lookup import Lookup, SourceTable
from glueshift.planning.desired import Serve
from glueshift.planning.planner import Target
from glueshift.sync.ledger import Entry
from glueshift.text import digest

# After this many failures in a row, new data no longer cuts the back-off short.
PATIENCE = 3


@dataclass(frozen=True)
class Visit:
    """What the worker read before it touched Redshift, which is all that it may record as done."""

    started_at: float
    wanted: int
    basis: str = ""  # empty until the catalog has been read
    version: str | None = None
    data_version: str | None = None

    def having_seen(self, target: Target, found: Lookup | None) -> "Visit":
        return Visit(
            self.started_at,
            self.wanted,
            digest(repr(target.goal), target.policy.digest, repr(target.view)),
            found.version if found else None,
            found.data_version if isinstance(found, SourceTable) else None,
        )


def triage(
    entry: Entry, target: Target, visit: Visit
) -> Literal["work", "repeat", "unchanged", "deferred"]:
    asked = max(entry.forced, entry.purged) > entry.done
    if entry.basis != visit.basis or entry.job or asked or entry.is_due(visit.started_at):
        return "work"
    if not entry.pending and entry.version == visit.version:
        return "repeat"
    same_rows = visit.data_version is not None and visit.data_version == entry.data_version
    if not isinstance(target.goal, Serve) or same_rows or entry.failures >= PATIENCE:
        return "unchanged"
    return "deferred" if visit.started_at < next_refresh(entry, target) else "work"


def next_refresh(entry: Entry, target: Target) -> float:
    return (entry.refreshed_at or 0) + target.policy.min_refresh_interval
