"""Makes every view obey the deployed rules, before any table waits for a worker."""

from collections.abc import Iterable

from glueshift.config import Config
from glueshift.errors import GlueshiftError, TransientError
from glueshift.planning.desired import State, allowed_by
from glueshift.sync.ledger import Entry
from glueshift.sync.report import RESERVE, Report
from glueshift.sync.scheduler import Scheduler
from glueshift.sync.targets import policy_stamp
from glueshift.warehouse.reconciler import Reconciler, TimeLeft


def roll_out(
    config: Config,
    entries: Iterable[Entry],
    scheduler: Scheduler,
    reconciler: Reconciler,
    time_left: TimeLeft,
) -> Report:
    """Tighten each table whose rules changed, and queue it."""
    ledger, report, reachable = scheduler.ledger, Report(), True
    with scheduler.batch() as batch:
        for entry in entries:
            name, stamp = entry.name, policy_stamp(config, entry.name, entry.version)
            settled = entry.state not in (None, State.GONE) and not entry.pending
            if entry.policy == stamp or not (entry.view or settled):
                continue
            if time_left() < RESERVE:
                report.complete = False
                break
            obeyed = not entry.view
            if entry.view and reachable:
                ledger.update(name, policy=None, basis=None)
                try:
                    reconciler.tighten(name, allowed_by(config.policy(name)))
                    obeyed = True
                except GlueshiftError as error:  # its worker tries again
                    report.problems.append(f"Cannot tighten {name}. {error}")
                    ledger.update(name, reason=f"Its new rules do not bind yet. {error}")
                    reachable = type(error) is not TransientError
            batch.add(name, "forced")
            report.queued.add(name)
            if obeyed:  # only now that the change is recorded, or a crash would lose it
                ledger.update(name, policy=stamp)
    return report
