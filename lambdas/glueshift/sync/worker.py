"""Handles one table's message: read the catalog, reconcile Redshift, record the outcome."""

import json
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

from glueshift.catalog.lookup import Missing
from glueshift.errors import GlueshiftError, PermanentError, TransientError, UnrefreshableError
from glueshift.planning.desired import Hold, Remove, Serve, State
from glueshift.planning.planner import Learned, Target
from glueshift.planning.steps import Build, Plan, Publish, Refresh
from glueshift.sync.deletion import BrakeHold
from glueshift.sync.ledger import Entry, Ledger, Value
from glueshift.sync.targets import Targets
from glueshift.sync.triage import Visit, next_refresh, triage
from glueshift.table_names import TableName
from glueshift.warehouse.data_api import DataApi
from glueshift.warehouse.reconciler import Reconciler, TimeLeft
from glueshift.warehouse.sql import relation

_BRAKE_RECHECK = 3600


@dataclass(frozen=True)
class Job:
    """A load in the Data API. It is recorded before it is submitted."""

    token: str
    copy: str
    visit: Visit
    statement_id: str | None = None

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Job":
        job = json.loads(text)
        return cls(job["token"], job["copy"], Visit(**job["visit"]), job["statement_id"])


@dataclass(frozen=True)
class Worker:
    targets: Targets
    ledger: Ledger
    reconciler: Reconciler
    data_api: DataApi
    clock: Callable[[], float]

    def work(self, name: TableName, time_left: TimeLeft, *, last_try: bool) -> str:
        """Says what happened, for the log. Raises TransientError to get the message again."""
        entry = self.ledger.claim(name)
        if entry is None:
            return "unknown"
        visit = Visit(self.clock(), entry.wanted)
        try:
            target, found = self.targets.look(entry, visit.started_at)
            visit = visit.having_seen(target, found)
            if (verdict := triage(entry, target, visit)) != "work":
                self._record_without_work(entry, target, visit, verdict)
                return verdict
            # A crash from here on must not leave the ledger vouching for what Redshift holds.
            if entry.policy not in (None, self.targets.stamp(name, entry.version)):
                self.ledger.update(name, basis=None, policy=None)
            elif entry.basis:
                self.ledger.update(name, basis=None)
            if entry.job:
                return self._resume(entry, target, visit, time_left)
            return self._reconcile(entry, target, visit, Learned(), time_left)
        except GlueshiftError as error:
            if isinstance(error, TransientError) and not last_try:
                self.ledger.update(name, reason=f"Trying again. {error}", basis=None)
                raise
            self._record_failure(entry, visit, error)
            return State.FAILED
        except Exception as error:
            crash = PermanentError(f"The worker crashed ({type(error).__name__}). See its log.")
            self._record_failure(entry, visit, crash)
            raise

    def _record_without_work(
        self, entry: Entry, target: Target, visit: Visit, verdict: str
    ) -> None:
        seen = self._seen(entry, visit)
        if verdict == "deferred":
            allowed_at = next_refresh(entry, target)
            seen |= {"due_at": min(allowed_at, entry.due_at or allowed_at), "deferred": True}
        if verdict != "repeat":
            self.ledger.update(entry.name, **seen)

    def _reconcile(
        self, entry: Entry, target: Target, visit: Visit, learned: Learned, time_left: TimeLeft
    ) -> str:
        def refuse_if_outdated() -> None:
            if self._is_outdated(visit):
                raise TransientError("A deploy changed the rules while its copy was loading.")

        result = self.reconciler.reconcile(target, learned, time_left, refuse_if_outdated)
        if isinstance(result, Plan):
            if any(isinstance(s, Publish) for s in result.steps) and self._is_outdated(visit):
                # The deploy came during the switch itself, so its sweep may have missed this view.
                self.reconciler.tighten(replace(target, goal=Hold(State.PENDING, "", closed=True)))
                refuse_if_outdated()
            self._record_success(entry, target, visit, result)
            return result.state
        self._submit(entry, result, visit)
        return "submitted"

    def _is_outdated(self, visit: Visit) -> bool:
        """Lambda lets a running invocation finish on its old code, and so its old rules."""
        notes = self.ledger.sweep_notes()
        since = notes.get("deployed_at", 0) >= visit.started_at
        return bool(since and notes["deployed"] != self.targets.config.digest)

    def _submit(self, entry: Entry, load: Build | Refresh, visit: Visit) -> None:
        if running := self.data_api.find(entry.name, None):  # left by a ledger that was lost
            stray = Job("", "", replace(visit, basis=""), running)
            self.ledger.update(entry.name, job=stray.to_json())
            return
        # An unconfirmed submission keeps its token, so that the Data API can spot a repeat.
        token = Job.from_json(entry.job).token if entry.job else uuid.uuid4().hex
        job = Job(token, str(load.copy), visit)
        self.ledger.update(entry.name, job=job.to_json())
        (statement,) = self.reconciler.renderer.statements(load)
        try:
            statement_id = self.data_api.submit(entry.name, token, statement.text)
        except PermanentError:  # a sure no, so there is nothing to resume
            self.ledger.update(entry.name, job=None)
            raise
        self.ledger.update(entry.name, job=replace(job, statement_id=statement_id).to_json())

    def _resume(self, entry: Entry, target: Target, visit: Visit, time_left: TimeLeft) -> str:
        job = Job.from_json(entry.job or "")
        statement_id = job.statement_id or self.data_api.find(entry.name, job.token)
        if statement_id is None:
            return self._reconcile(entry, target, visit, Learned(), time_left)
        progress = self.data_api.progress(statement_id)
        if progress.running:
            if visit.basis != job.visit.basis:
                self.reconciler.tighten(target)
            return "running"

        ended = replace(entry, job=None)
        if visit.basis != job.visit.basis:  # it loaded something that is no longer wanted
            return self._reconcile(ended, target, visit, Learned(), time_left)
        if isinstance(progress.error, UnrefreshableError):
            return self._reconcile(ended, target, visit, Learned(unrefreshable=job.copy), time_left)
        if progress.error:
            self.ledger.update(entry.name, job=None)
            raise progress.error
        outcome = self._reconcile(ended, target, job.visit, Learned(loaded=job.copy), time_left)
        if visit.wanted > job.visit.wanted:  # changes came while it ran
            return self.work(entry.name, time_left, last_try=False)
        return outcome

    def _seen(self, entry: Entry, visit: Visit) -> dict[str, Value]:
        """What every outcome records."""
        seen: dict[str, Value] = {
            "done": visit.wanted,
            "policy": self.targets.stamp(entry.name, visit.version),
            "suspected": None,
            "version": visit.version,
        }
        if visit.version == Missing.version:
            first = entry.missing_since is None
            return seen | {"missing_since": visit.started_at if first else entry.missing_since}
        return seen | {"missing_since": None}

    def _record_success(self, entry: Entry, target: Target, visit: Visit, plan: Plan) -> None:
        now, goal = visit.started_at, target.goal
        values = self._seen(entry, visit) | {
            "state": plan.state.value,
            "reason": plan.reason,
            "view": relation(plan.view) if plan.view else None,
            "basis": visit.basis,
            "due_at": self._due_at(entry, target, visit, plan),
            "braked": isinstance(goal, BrakeHold) or None,
            **dict.fromkeys(("failures", "deferred", "job")),
        }
        if isinstance(goal, Serve) and plan.state in (State.READY, State.DEGRADED):
            values |= {"refreshed_at": now, "data_version": visit.data_version, "dropped_at": None}
        else:
            values["data_version"] = None
        if plan.state is State.GONE:
            values |= {"refreshed_at": None, "missing_since": None}
            if isinstance(goal, Remove) and entry.view and entry.purged <= entry.done:
                values["dropped_at"] = now
        self.ledger.update(entry.name, **values)

    def _due_at(self, entry: Entry, target: Target, visit: Visit, plan: Plan) -> float | None:
        sync, now = self.targets.config.sync, visit.started_at
        if plan.state is State.GONE or not target.policy.in_scope:
            return None
        if isinstance(target.goal, BrakeHold):
            return now + _BRAKE_RECHECK
        if visit.version == Missing.version and not sync.keep_deleted:
            since = now if entry.missing_since is None else entry.missing_since
            if since + sync.delete_grace > now:
                return since + sync.delete_grace
        # Only a sweep notices that a table is due, so aim at the last one before max_age.
        max_age = target.policy.max_age
        return now + max_age - (sync.sweep_interval if max_age >= 2 * sync.sweep_interval else 0)

    def _record_failure(self, entry: Entry, visit: Visit, error: GlueshiftError) -> None:
        transient = isinstance(error, TransientError)
        failures = 1 + (entry.failures if entry.basis in (visit.basis, None) else 0)
        first, longest = (60, 900) if transient else (900, 6 * 3600)
        max_age = self.targets.config.policy(entry.name).max_age
        wait = min(first * 2 ** min(failures - 1, 10), longest, max(max_age, 60))
        values = self._seen(entry, visit) | {
            "state": State.FAILED.value,
            "reason": str(error),
            "basis": visit.basis or None,
            "data_version": None,
            "failures": failures,
            "deferred": None,
            "due_at": self.clock() + wait,
        }
        del values["policy"]  # the view may not have been tightened
        if not visit.basis:  # the catalog was not read, so nothing is known about a deletion
            del values["missing_since"]
        self.ledger.update(entry.name, **values)
