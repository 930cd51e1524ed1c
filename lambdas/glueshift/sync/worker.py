"""Handles one table's message: read the catalog, reconcile Redshift, record the outcome."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from glueshift.errors import GlueshiftError, PermanentError, TransientError, UnrefreshableError
from glueshift.planning.desired import State
from glueshift.planning.planner import Freshness, Target
from glueshift.planning.steps import Publish
from glueshift.sync import outcomes
from glueshift.sync.ledger import Entry, Ledger
from glueshift.sync.loads import Job, Loads
from glueshift.sync.targets import Targets
from glueshift.sync.triage import Attempt, freshness, triage
from glueshift.table_names import TableName
from glueshift.warehouse.reconciler import NeedsLoad, Reconciler, TimeLeft

_AGAIN = "again"  # a long load has ended, and changes came while it ran


@dataclass(frozen=True)
class Worker:
    targets: Targets
    ledger: Ledger
    reconciler: Reconciler
    loads: Loads
    clock: Callable[[], float]

    def work(self, name: TableName, time_left: TimeLeft, *, last_try: bool) -> str:
        """Says what happened, for the log. Raises TransientError to get the message again."""
        outcome = _AGAIN
        while outcome == _AGAIN:
            entry = self.ledger.claim(name)
            outcome = self._attempt(entry, time_left, last_try) if entry else "unknown"
        return outcome

    def _attempt(self, entry: Entry, time_left: TimeLeft, last_try: bool) -> str:
        config, name = self.targets.config, entry.name
        attempt = Attempt(self.clock(), entry.wanted)
        try:
            target, found = self.targets.look(entry, attempt.started_at)
            attempt = attempt.having_read(target, found)
            if (verdict := triage(entry, target, attempt)) != "work":
                change = outcomes.without_work(config, entry, attempt, target, verdict)
                self.ledger.update(name, **change)
                return verdict
            self.ledger.update(name, **outcomes.started(config, entry))
            if job := Job.of(entry):
                return self._resume(entry, job, target, attempt, time_left)
            return self._reconcile(entry, target, attempt, freshness(entry, attempt), time_left)
        except GlueshiftError as error:
            if isinstance(error, TransientError) and not last_try:
                self.ledger.update(name, **outcomes.retrying(error))
                raise
            self.ledger.update(name, **outcomes.failed(config, entry, attempt, error, self.clock()))
            return State.FAILED
        except Exception as error:
            crash = PermanentError(f"The worker crashed ({type(error).__name__}). See its log.")
            self.ledger.update(name, **outcomes.failed(config, entry, attempt, crash, self.clock()))
            raise

    def _reconcile(
        self, entry: Entry, target: Target, attempt: Attempt, known: Freshness, time_left: TimeLeft
    ) -> str:
        def refuse_if_outdated() -> None:
            if self._is_outdated(attempt):
                raise TransientError("A deploy changed the rules while its copy was loading.")

        result = self.reconciler.reconcile(target, known, time_left, refuse_if_outdated)
        if isinstance(result, NeedsLoad):
            self.loads.submit(entry, result, attempt)
            return "submitted"
        if any(isinstance(s, Publish) for s in result.plan.steps) and self._is_outdated(attempt):
            # The deploy came during the switch itself, so its rollout may have missed this view.
            self.reconciler.tighten(entry.name, None)
            refuse_if_outdated()
        change = outcomes.succeeded(self.targets.config, entry, attempt, target, result)
        self.ledger.update(entry.name, **change)
        return result.plan.state

    def _is_outdated(self, attempt: Attempt) -> bool:
        """Lambda lets a running invocation finish on its old code, and so its old rules."""
        notes = self.ledger.notes()
        since = notes.get("deployed_at", 0) >= attempt.started_at
        return since and notes["deployed"] != self.targets.config.digest

    def _resume(
        self, entry: Entry, job: Job, target: Target, attempt: Attempt, time_left: TimeLeft
    ) -> str:
        progress, ended = self.loads.progress(entry.name, job), replace(entry, job=None)
        if progress is None:
            return self._reconcile(entry, target, attempt, Freshness(), time_left)
        if progress.running:
            if attempt.basis != job.attempt.basis:
                self.reconciler.tighten(entry.name, target.allowed)
            return "running"
        if not job.serves(target.goal) or (progress.error and attempt.basis != job.attempt.basis):
            return self._reconcile(ended, target, attempt, Freshness(), time_left)
        if isinstance(progress.error, UnrefreshableError):
            known = Freshness(unrefreshable=job.copy)
            return self._reconcile(ended, target, attempt, known, time_left)
        if progress.error:
            self.ledger.update(entry.name, job=None)
            raise progress.error
        loading = replace(job.attempt, basis=attempt.basis)
        outcome = self._reconcile(ended, target, loading, Freshness(loaded=job.copy), time_left)
        return _AGAIN if attempt.wanted > loading.wanted else outcome
