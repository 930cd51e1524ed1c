"""Brings the ledger in line with what Redshift really holds, without a rebuild."""

from glueshift.errors import GlueshiftError
from glueshift.object_names import CopyName
from glueshift.planning.steps import DropCopy
from glueshift.sync.report import RESERVE, Report
from glueshift.sync.scheduler import Scheduler
from glueshift.warehouse.inspection import inventory
from glueshift.warehouse.reconciler import Reconciler, TimeLeft
from glueshift.warehouse.sql import relation


def restore(scheduler: Scheduler, reconciler: Reconciler, time_left: TimeLeft) -> Report:
    ledger, report = scheduler.ledger, Report()
    try:
        found = inventory(reconciler.connection)
        # Read second: a table has its entry before it has a copy, so none looks like an orphan.
        entries = {entry.name: entry for entry in ledger.entries()}
        views = {comment.table: (at, comment) for at, comment in found.views.items() if comment}
        for name, (at, comment) in views.items():
            if not (name in entries and entries[name].view and comment.understood):
                if time_left() < RESERVE:
                    return Report(complete=False)
                ledger.adopt(name, relation(at))
        present = set(map(relation, found.views))
        report.queued = {e.name for e in entries.values() if e.view and e.view not in present}
        scheduler.changed(sorted(report.queued), "forced")
        stems = {CopyName.stem_of(name) for name in [*entries, *views]}
        for copy, storage in found.copies.items():
            if copy.stem not in stems:
                reconciler.apply(DropCopy(copy, storage))
    except GlueshiftError as error:
        report.problems.append(f"Cannot compare the ledger with Redshift. {error}")
    else:
        ledger.note(restored=True)
    return report
