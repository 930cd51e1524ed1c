"""Compares the catalog with the ledger, and queues whatever events left undone."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from glueshift.aws import NotFoundError
from glueshift.catalog.lookup import Missing, SourceTable
from glueshift.errors import GlueshiftError, TransientError
from glueshift.object_names import CopyName
from glueshift.planning.desired import State
from glueshift.planning.steps import DropCopy
from glueshift.sync.deletion import BRAKE_WINDOW
from glueshift.sync.ledger import Entry, Ledger
from glueshift.sync.scheduler import Scheduler
from glueshift.sync.targets import Targets
from glueshift.table_names import TableName
from glueshift.warehouse.inspection import inventory
from glueshift.warehouse.reconciler import Reconciler, TimeLeft
from glueshift.warehouse.sql import relation

_RESERVE = 30.0
_CHUNK = 100  # workers start on a backfill while the rest is still being listed


class _OutOfTimeError(Exception):
    pass


@dataclass
class Sweep:
    """One pass. What it marks stays marked, so the next one resumes where this one stopped."""

    targets: Targets
    ledger: Ledger
    scheduler: Scheduler
    reconciler: Reconciler
    clock: Callable[[], float]
    time_left: TimeLeft
    report: "Callable[[Sweep, bool], None]"
    problems: list[str] = field(default_factory=list)
    queued: set[TableName] = field(default_factory=set)
    entries: dict[TableName, Entry] = field(default_factory=dict)

    def run(self, *, eager: bool = False, verify: bool = False) -> bool:
        """False if time ran out. `eager` trusts no message to be on its way."""
        notes = self.ledger.sweep_notes()
        try:
            if verify or not notes.get("restored"):
                self._restore()
            self.entries = {entry.name: entry for entry in self.ledger.entries()}
            self._apply_policy()
            self._walk_ledger(eager)
            self._walk_catalog(notes.get("resume_at") or "")
        except _OutOfTimeError:
            self.report(self, False)
            return False
        self.ledger.note_sweep(
            resume_at=None, completed_at=self.clock(), problems=json.dumps(self.problems[:20])
        )
        self.report(self, True)
        return True

    def run_database(self, database: str) -> None:
        """For an event that names a database but no table."""
        self.entries = {e.name: e for e in self.ledger.entries() if e.name.database == database}
        try:
            self._walk_database(database, list(self.entries.values()))
        except _OutOfTimeError:
            self.problems.append(f"Ran out of time in {database}; the next sweep will finish it.")

    def _restore(self) -> None:
        """Bring the ledger in line with what Redshift really holds, without a rebuild."""
        try:
            found = inventory(self.reconciler.connection)
            # Read second: a table has its entry before it has a copy, so none looks like an orphan.
            entries = {entry.name: entry for entry in self.ledger.entries()}
            views = {table: relation(view) for view, table in found.views.items() if table}
            for name, view in views.items():
                if name not in entries or not entries[name].view:
                    self._check_time()
                    self.ledger.adopt(name, view)
            present = set(map(relation, found.views))
            lost = [e.name for e in entries.values() if e.view and e.view not in present]
            self._queue(lost, lambda chunk: self.scheduler.changed(chunk, "forced"))
            stems = {CopyName.stem_of(name) for name in [*entries, *views]}
            for copy, storage in found.copies.items():
                if copy.stem not in stems:
                    self.reconciler.apply(DropCopy(copy, storage))
        except GlueshiftError as error:
            self.problems.append(f"Cannot compare the ledger with Redshift. {error}")
        else:
            self.ledger.note_sweep(restored=True)

    def _apply_policy(self) -> None:
        """A stricter configuration reaches every view before any table waits for a worker."""
        self.scheduler.changed(self._tightened(), "forced")

    def _tightened(self) -> Iterator[TableName]:
        reachable = True
        for name, entry in self.entries.items():
            settled = entry.state not in (None, State.GONE) and not entry.pending
            stamp = self.targets.stamp(name, entry.version)
            if entry.policy == stamp or not (entry.view or settled):
                continue
            self._check_time()
            obeyed = not entry.view
            if entry.view and reachable:
                self.ledger.update(name, policy=None, basis=None)
                try:
                    self.reconciler.tighten(self.targets.by_policy_alone(name))
                    obeyed = True
                except GlueshiftError as error:  # its worker tries again
                    self.problems.append(f"Cannot tighten {name}. {error}")
                    self.ledger.update(name, reason=f"Its new rules do not bind yet. {error}")
                    reachable = type(error) is not TransientError
            yield name
            self.queued.add(name)
            if obeyed:  # recorded only now that the change is marked
                self.ledger.update(name, policy=stamp)

    def _walk_ledger(self, eager: bool) -> None:
        now = self.clock()
        lost_before = now - self.targets.config.sweep_interval
        stalled, due = [], []
        for entry in self.entries.values():
            if entry.pending or entry.job:
                if eager or entry.queued_at is None or entry.queued_at <= lost_before:
                    stalled.append(entry.name)
            elif entry.is_due(now):
                due.append(entry.name)
            elif entry.state == State.GONE and (entry.dropped_at or 0) <= now - BRAKE_WINDOW:
                self.ledger.forget(entry)
        self.queued.difference_update(stalled)  # marking one again has sent no message
        self._queue(stalled, self.scheduler.requeue)
        self._queue(due, self.scheduler.changed)

    def _walk_catalog(self, resume_at: str) -> None:
        known: dict[str, list[Entry]] = {}
        for entry in self.entries.values():
            if self.targets.config.covers_database(entry.name.database):
                known.setdefault(entry.name.database, []).append(entry)
        try:
            for database in self.targets.catalog.databases():
                known.setdefault(database, [])
        except GlueshiftError as error:
            self.problems.append(f"Cannot list the databases. {error}")
        for database in sorted(known, key=lambda name: (name < resume_at, name)):
            try:
                self._walk_database(database, known[database])
            except _OutOfTimeError:
                self.ledger.note_sweep(resume_at=database)
                raise
            except GlueshiftError as error:
                self.problems.append(f"Cannot list the tables of {database}. {error}")

    def _walk_database(self, database: str, known: list[Entry]) -> None:
        listed: set[TableName] = set()
        changed: list[TableName] = []
        try:
            for name, version in self.targets.catalog.versions(database):
                listed.add(name)
                if self._differs(name, version):
                    changed.append(name)
                if len(listed) % _CHUNK == 0:
                    self._queue(changed, self.scheduler.changed)
                    changed = []
                self._check_time()
        except NotFoundError:
            pass  # each table that was in it gets a direct answer below
        finally:
            self._queue(changed, self.scheduler.changed)
        self._ask_directly(
            entry.name
            for entry in known
            if entry.name not in listed and self._differs(entry.name, Missing.version)
        )

    def _ask_directly(self, unlisted: Iterable[TableName]) -> None:
        """A listing leaves out, in silence, whatever the caller may not see."""
        missing, changed, present = [], [], []
        try:
            for name in unlisted:
                self._check_time()
                found = self.targets.catalog.read(name)
                if isinstance(found, SourceTable):
                    present.append(name)
                if isinstance(found, Missing):
                    missing.append(name)
                elif self._differs(name, found.version):
                    changed.append(name)
        finally:
            self.scheduler.changed(missing, suspected=True)
            self.scheduler.changed(changed)
            self.queued.update(missing, changed)
        if present:
            self.problems.append(
                f"The listing left out {len(present)} tables that exist, such as {present[0]}, so "
                "new ones may be missed. Check the sync function's rights to list them."
            )

    def _differs(self, name: TableName, version: str) -> bool:
        if name in self.queued or not self.targets.config.covers(name):
            return False
        entry = self.entries.get(name)
        # A waiting message is enough: its worker reads the catalog afresh.
        return entry is None or (
            entry.version != version and not (entry.pending and entry.queued_at is not None)
        )

    def _queue(self, names: list[TableName], send: Callable[[list[TableName]], None]) -> None:
        names = [name for name in names if name not in self.queued]
        for start in range(0, len(names), _CHUNK):
            if start:
                self._check_time()
            send(names[start : start + _CHUNK])
        self.queued.update(names)

    def _check_time(self) -> None:
        if self.time_left() < _RESERVE:
            raise _OutOfTimeError
