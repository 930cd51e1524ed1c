"""What an operator may ask of the sync function, as docs/commands.md describes it."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from glueshift.catalog.lookup import Missing, SourceTable
from glueshift.errors import InvalidInputError
from glueshift.inputs import Section
from glueshift.paging import fitting
from glueshift.sync.status import describe
from glueshift.sync.sweep import Sweep
from glueshift.table_names import TableName
from glueshift.text import iso_time
from glueshift.warehouse.connection import retrying
from glueshift.warehouse.inspection import INSPECTION_PARAMETERS

Reply = dict[str, Any]
Work = Callable[[], Reply]

# `ledger`, `inspect` and `doctor` serve the command of the same version, and are not public.
ACTIONS = ("sweep", "status", "purge", "config", "ledger", "inspect", "doctor")


@dataclass(frozen=True)
class Call:
    """One method for each action. It parses the payload, and returns the work."""

    payload: Section
    parts: Sweep  # not yet run; it holds the ledger, the catalog and the connection
    examine: Work

    def sweep(self) -> Work:
        tables, sweep = self._tables(), self.parts
        eager, verify = self.payload.flag("eager"), self.payload.flag("verify")

        def work() -> Reply:
            for name in tables:
                self._require_refreshable(name)
            sweep.scheduler.changed(tables, "forced")
            sweep.queued.update(tables)
            complete = sweep.run(eager=eager, verify=verify)
            return {"complete": complete, "queued": len(sweep.queued), "problems": sweep.problems}

        return work

    def status(self) -> Work:
        after, ledger = self.payload.optional_text("after"), self.parts.ledger

        def work() -> Reply:
            (entries, more), notes = ledger.page(after), ledger.sweep_notes()
            return {
                "tables": list(filter(None, map(describe, entries))),
                "next": more,
                "sweep": {
                    "completed_at": notes.get("completed_at") and iso_time(notes["completed_at"]),
                    "problems": json.loads(notes.get("problems", "[]")),
                },
            }

        return work

    def purge(self) -> Work:
        tables = self._tables()

        def work() -> Reply:
            for name in tables:
                self._require_purgeable(name)
            self.parts.scheduler.changed(tables, "purged")
            return {"queued": len(tables)}

        return work

    def config(self) -> Work:
        return lambda: {"config": self.parts.targets.config.text}

    def ledger(self) -> Work:
        after = self.payload.optional_text("after")

        def work() -> Reply:
            entries, more = self.parts.ledger.page(after)
            return {"entries": list(map(asdict, entries)), "next": more}

        return work

    def inspect(self) -> Work:
        """Rows of Redshift's catalog, for as many of the first tables as one reply holds."""
        asked, connection = self.payload.items("tables"), self.parts.reconciler.connection
        if not all(isinstance(one, list) and len(one) == INSPECTION_PARAMETERS for one in asked):
            raise self.payload.error("the command and the deployment are of different versions.")
        return lambda: retrying(
            lambda: {"tables": fitting(connection.run("inspect_table", *one) for one in asked)}, 2
        )

    def doctor(self) -> Work:
        return self.examine

    def _tables(self) -> list[TableName]:
        texts = self.payload.texts("tables", ())
        return [self.payload.parsed("tables", TableName.parse, text) for text in texts]

    def _has_status(self, name: TableName) -> bool:
        entry = self.parts.ledger.entry(name)
        return bool(entry and describe(entry))

    def _require_refreshable(self, name: TableName) -> None:
        targets = self.parts.targets
        if self._has_status(name):
            return
        if not targets.config.covers(name):
            raise InvalidInputError(f"{name} is out of scope. See `databases` and `exclude`.")
        if isinstance(targets.catalog.read(name), Missing):
            raise InvalidInputError(f"{name} is not in the catalog. Check its spelling.")

    def _require_purgeable(self, name: TableName) -> None:
        targets = self.parts.targets
        if not self._has_status(name):
            raise InvalidInputError(f"{name} has nothing to purge. See `glueshift status`.")
        if targets.config.covers(name) and isinstance(targets.catalog.read(name), SourceTable):
            raise InvalidInputError(
                f"{name} is in the catalog and in scope, so it would be built again. "
                "Exclude it in the configuration first."
            )
