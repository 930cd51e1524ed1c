"""The ledger as an operator reads it."""

from collections import Counter
from collections.abc import Iterable

from glueshift.config import Config
from glueshift.planning.desired import State
from glueshift.sync.ledger import Entry
from glueshift.sync.replies import TableStatus
from glueshift.text import iso_time

_SERVING = (State.READY, State.DEGRADED)


def describe(entry: Entry) -> TableStatus | None:
    """None for a table that no longer exists."""
    state, reason = entry.state, entry.reason
    if entry.job and entry.pending:
        state, reason = State.PENDING, "Its copy is being loaded through the Data API."
    elif state is None or (entry.pending and state in (State.READY, State.GONE)):
        state, reason = State.PENDING, reason or "A change is waiting for a worker."
    elif entry.deferred and state == State.READY:
        state = State.PENDING
        reason = f"min_refresh_interval holds a change until {iso_time(entry.due_at or 0)}."
    if state == State.GONE:
        return None
    return {
        "database": entry.name.database,
        "table": entry.name.table,
        "state": str(state),
        "reason": reason,
        "view": entry.view,
        "refreshed_at": iso_time(entry.refreshed_at) if entry.refreshed_at else None,
        "wanted": entry.wanted,
        "done": entry.done,
        "deleted": entry.missing_since is not None,
    }


def gauges(entries: Iterable[Entry], config: Config, now: float) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for entry in entries:
        counts["Tables"] += entry.state != State.GONE
        counts["PendingTables"] += entry.pending
        counts["FailedTables"] += entry.state == State.FAILED
        counts["BrakedTables"] += entry.braked
        if entry.state in _SERVING and entry.refreshed_at and entry.missing_since is None:
            policy = config.policy(entry.name)
            allowed = policy.max_age + 2 * config.sweep_interval
            counts["StaleTables"] += now - entry.refreshed_at > allowed
    names = ("Tables", "PendingTables", "FailedTables", "StaleTables", "BrakedTables")
    return {name: counts[name] for name in names}
