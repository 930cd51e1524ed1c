"""What a deployment holds now, fetched for the forecast of `glueshift plan`."""

from collections.abc import Iterator

from glueshift.planning.existing import Existing
from glueshift.planning.planner import Target
from glueshift.sync.forecast import Outcome
from glueshift.sync.ledger import Entry
from glueshift.sync.replies import PROTOCOL
from glueshift.table_names import TableName, all_tables_in
from glueshift.warehouse.inspection import existing_in, inspection_parameters
from glueshift_cli.remote import Json, Remote, pages

_INSPECTED_AT_ONCE = 200


class Deployed:
    """`remote` is None before the first deploy, when Redshift holds nothing."""

    def __init__(self, remote: Remote | None) -> None:
        self._remote = remote

    def entries(self) -> Iterator[Entry]:
        payload = {"action": "ledger", "protocol": PROTOCOL}
        for reply in pages(self._remote.sync, payload) if self._remote else ():
            yield from (
                Entry.from_stored(TableName(**row["name"]), row) for row in reply["entries"]
            )

    def inspect(self, targets: list[Target]) -> Iterator[Existing]:
        if self._remote is None:
            yield from (Existing(frozenset({target.names.data_schema})) for target in targets)
            return
        while targets:
            asked = [
                inspection_parameters(target.names, target.table, target.glue_database)
                for target in targets[:_INSPECTED_AT_ONCE]
            ]
            payload = {"action": "inspect", "tables": asked, "protocol": PROTOCOL}
            answers = self._remote.sync(payload)["tables"]
            for target, rows in zip(targets, answers, strict=False):
                yield existing_in(rows, target.names, target.table)
            targets = targets[len(answers) :]

    def going_dormant(self, outcomes: list[Outcome]) -> list[Json]:
        """Grants that show rows now, and would then show none on a table."""
        by_scope: dict[str, list[Outcome]] = {}
        for outcome in outcomes:
            if outcome.protection:
                for scope in (str(outcome.table), all_tables_in(outcome.table.database)):
                    by_scope.setdefault(scope, []).append(outcome)
        if not (self._remote and by_scope):
            return []
        return [
            grant | {"status": "dormant", "why": why}
            for grant in self._remote.collect("grants", action="list")["grants"]
            if grant["status"] == "active"
            for outcome in by_scope.get(grant["table"], ())
            if (why := _why_dormant(grant, outcome))
        ]


def _why_dormant(grant: Json, outcome: Outcome) -> str | None:
    before, rows = outcome.before.rows, outcome.protection and outcome.protection.rows
    if not before or not (grant["all_rows"] or grant["record_type_column"] == str(before)):
        return None  # a grant on DB.* that is active through another table
    if not rows:
        return f"{outcome.table} would be {'dropped' if outcome.action == 'drop' else 'closed'}"
    if grant["all_rows"] or grant["record_type_column"] == str(rows):
        return None
    return f"the record-type column of {outcome.table} would be {rows}"
