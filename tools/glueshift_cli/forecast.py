"""What a sync would do: the functions' own planner, run here, where nothing can be changed."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from glueshift.aws import NotFoundError
from glueshift.catalog.needs import data_access_warning
from glueshift.catalog.router import Catalog
from glueshift.config import Config
from glueshift.errors import GlueshiftError
from glueshift.planning.desired import Hold, Remove, State
from glueshift.planning.existing import Existing
from glueshift.planning.planner import Learned, Target, plan
from glueshift.planning.steps import Build, DropCopy, DropView, Plan, Publish, Refresh
from glueshift.protection import TABLE_NAME_COLUMN
from glueshift.sync.ledger import Entry
from glueshift.sync.targets import Targets
from glueshift.sync.triage import Visit, triage
from glueshift.table_names import TableName, all_tables_in, glob_matches
from glueshift.warehouse.inspection import existing_in, inspection_parameters
from glueshift.warehouse.rendering import Renderer
from glueshift.warehouse.sql import Statement, literal
from glueshift_cli.remote import Json, Remote, pages

_READERS = 8
_INSPECTED_AT_ONCE = 200


@dataclass(frozen=True)
class Outcome:
    table: TableName
    action: str  # create, refresh, rebuild, tighten, close, drop, skip or none
    state: str | None
    reason: str | None
    sql: tuple[str, ...] = ()


class Forecast:
    """`remote` is None before the first deploy, when Redshift holds nothing."""

    def __init__(self, config: Config, catalog: Catalog, remote: Remote | None) -> None:
        self._config = config
        self._remote = remote
        self._now = datetime.now(UTC).timestamp()
        self._entries = _ledger(remote) if remote else {}
        self._targets = Targets(config, catalog, self._entries.values)
        role = config.redshift.spectrum_role_arn if config.redshift else "<spectrum_role_arn>"
        self._renderer = Renderer(config.names, role)
        self.warnings = list(filter(None, map(data_access_warning, config.sources)))

    def outcomes(self, report: Callable[[int, int], None]) -> list[Outcome]:
        listed = self._list()
        self.warnings += _unmatched(self._config, [*listed, *self._entries])
        known = (name for name, entry in self._entries.items() if entry.state != State.GONE)
        names = sorted({*filter(self._config.covers, listed), *known})
        for name in set(names) - listed.keys():  # so that the brake counts them all at once
            self._entries[name] = replace(self._entries[name], suspected=self._config.covers(name))
        outcomes, changing = [], []
        with ThreadPoolExecutor(_READERS) as pool:
            for done, found in enumerate(pool.map(lambda n: self._look(n, listed.get(n)), names)):
                report(done, len(names))
                if isinstance(found, Target):
                    changing.append(found)
                else:
                    outcomes.append(found)
        outcomes += (self._outcome(*pair) for pair in self._inspect(changing))
        return sorted(outcomes, key=lambda outcome: outcome.table)

    def going_dormant(self, outcomes: list[Outcome]) -> list[Json]:
        """Grants that show rows now, and would then show none on a table."""
        by_scope: dict[str, list[Outcome]] = {}
        for outcome in outcomes:
            if outcome.action in ("rebuild", "close", "drop"):
                for scope in (str(outcome.table), all_tables_in(outcome.table.database)):
                    by_scope.setdefault(scope, []).append(outcome)
        if not (self._remote and by_scope):
            return []
        return [
            grant | {"status": "dormant", "why": why}
            for grant in self._remote.collect("grants", action="list")["grants"]
            if grant["status"] == "active"
            for outcome in by_scope.get(grant["table"], ())
            if (why := self._why_dormant(grant, outcome))
        ]

    def _why_dormant(self, grant: Json, outcome: Outcome) -> str | None:
        if outcome.action != "rebuild":
            return (
                f"{outcome.table} would be {'closed' if outcome.action == 'close' else 'dropped'}"
            )
        column = self._config.policy(outcome.table).restrictions.rows.column or TABLE_NAME_COLUMN
        if grant["all_rows"] or grant["record_type_column"] == column:
            return None
        return f"the record-type column of {outcome.table} would be {column}"

    def _list(self) -> dict[TableName, str]:
        listed: dict[TableName, str] = {}
        for database in set(self._targets.catalog.databases()):
            try:
                listed.update(self._targets.catalog.versions(database))
            except NotFoundError:
                self.warnings.append(f"The database {database} does not exist.")
        return listed

    def _look(self, name: TableName, version: str | None) -> Outcome | Target:
        entry = self._entries.get(name, Entry(name))
        as_it_is = Outcome(
            name, "skip" if entry.state == State.SKIPPED else "none", entry.state, entry.reason
        )
        current = (entry.version, entry.policy) == (version, self._targets.stamp(name, version))
        if current and not (entry.pending or entry.is_due(self._now)):
            return as_it_is
        try:
            target, found = self._targets.look(entry, self._now)
        except GlueshiftError as error:
            return Outcome(name, "skip", State.FAILED, str(error))
        visit = Visit(self._now, entry.wanted).having_seen(target, found)
        return target if triage(entry, target, visit) == "work" else as_it_is

    def _inspect(self, targets: list[Target]) -> Iterator[tuple[Target, Existing]]:
        if self._remote is None:
            installed = Existing(frozenset({self._config.names.data_schema}))
            yield from ((target, installed) for target in targets)
            return
        while targets:
            asked = list(map(inspection_parameters, targets[:_INSPECTED_AT_ONCE]))
            answers = self._remote.sync({"action": "inspect", "tables": asked})["tables"]
            for target, rows in zip(targets, answers, strict=False):
                yield target, existing_in(rows, target)
            targets = targets[len(answers) :]

    def _outcome(self, target: Target, existing: Existing) -> Outcome:
        planned = plan(target, existing, Learned())
        action, why = _action(target, existing, planned)
        sql = []
        for step in planned.steps:
            rendered = [self._renderer.history(step, self._now), *self._renderer.statements(step)]
            statements = [_shown(statement) for statement in rendered if statement]
            sql += statements if len(statements) == 1 else ["BEGIN", *statements, "COMMIT"]
        reason = " ".join(filter(None, [why, planned.reason])) or None
        return Outcome(target.table, action, planned.state, reason, tuple(sql))


def _ledger(remote: Remote) -> dict[TableName, Entry]:
    rows = (row for reply in pages(remote.sync, {"action": "ledger"}) for row in reply["entries"])
    entries = (Entry(**row | {"name": TableName(**row["name"])}) for row in rows)
    return {entry.name: entry for entry in entries}


def _action(target: Target, existing: Existing, planned: Plan) -> tuple[str, str | None]:
    kinds = {type(step) for step in planned.steps}
    if isinstance(target.goal, Remove) and kinds & {DropView, DropCopy, Publish}:
        return "drop", "It was deleted from the catalog."
    if Build in kinds and not existing.views:
        return "create", "It has no view yet."
    if Build in kinds:
        shapes = {copy.name.fingerprint for copy in existing.copies}
        if not any(isinstance(s, Build) and s.copy.fingerprint in shapes for s in planned.steps):
            return "rebuild", "Its definition or its rules changed."
        return "rebuild", "Its rows may have changed, and its copy cannot be refreshed in place."
    if Refresh in kinds:
        return "refresh", "Its rows may have changed."
    for step in planned.steps:
        if isinstance(step, Publish):
            return ("tighten" if step.mark.copy else "close"), None
    held = isinstance(target.goal, Hold) and planned.state in (State.RETAINED, State.GONE)
    return ("none" if held else "skip"), None


def _unmatched(config: Config, tables: Iterable[TableName]) -> list[str]:
    seen = set(tables)
    databases, in_scope = {name.database for name in seen}, list(filter(config.covers, seen))
    return [
        *(
            f"The rule for {rule.match} matches no table in scope, so it protects nothing."
            for rule in config.rules
            if not any(map(rule.match.matches, in_scope))
        ),
        *(
            f"The exclusion {pattern} matches no table."
            for pattern in config.sync.exclude
            if not any(map(pattern.matches, seen))
        ),
        *(
            f"The databases pattern {pattern} matches no database with tables."
            for pattern in config.databases
            if "*" in pattern and not any(glob_matches(pattern, name) for name in databases)
        ),
    ]


def _shown(statement: Statement) -> str:
    if not statement.parameters:
        return statement.text
    return statement.text % tuple(literal(str(value)) for value in statement.parameters)
