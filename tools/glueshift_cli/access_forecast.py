"""Whom a planned sync would shut out of a table, and whom it would let in."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from glueshift.config import Config
from glueshift.planning.desired import State
from glueshift.row_filter import RowFilter
from glueshift.sync.forecast import Outcome
from glueshift.table_names import TableName, all_tables_in
from glueshift_cli.remote import Json

Filters = Mapping[TableName, RowFilter]  # of the tables that give rows
Links = list[tuple[TableName, RowFilter]]  # a table, then its parent and so on up


class AccessForecast:
    """`grants` is called only if some table's rows would go to other readers."""

    def __init__(
        self, config: Config, outcomes: list[Outcome], grants: Callable[[], list[Json]]
    ) -> None:
        self._grants = grants
        self._dropped = {outcome.table for outcome in outcomes if outcome.action == "drop"}
        self._before: dict[TableName, RowFilter] = {}
        self._after: dict[TableName, RowFilter] = {}
        for outcome in outcomes:
            before, after = _filters(config, outcome)
            if before:
                self._before[outcome.table] = before
            if after:
                self._after[outcome.table] = after
        chains = (
            (o.table, _chain(o.table, self._before), _chain(o.table, self._after)) for o in outcomes
        )
        self._changing = [(table, old, new) for table, old, new in chains if old != new]

    def going_dormant(self) -> list[Json]:
        """Grants that show rows now, and would then show none on a table."""
        found = []
        for table, old, new in self._changing:
            for grant, through in self._opening(old):
                if grant["status"] != "active" or _source(grant, new):
                    continue
                # One that loses the table it is on is listed for that, and not for each child.
                if through == table or _source(grant, _chain(through, self._after)):
                    why = self._why(table, through)
                    found.append(grant | {"status": "dormant", "why": why})
        return found

    def let_in(self) -> list[Json]:
        """Grants on a table's ancestors that open none of its rows now, and then would."""
        return [
            grant | {"status": "active", "why": None, "through": str(through), "opens": str(table)}
            for table, old, new in self._changing
            if len(new) > 1
            for grant, through in self._opening(new)
            if through != table and _source(grant, old) != through and self._counts(grant, through)
        ]

    def waking(self) -> list[Json]:
        """Grants on a table that count for nothing under its filter, and would under the next."""
        return [
            grant | {"status": "active", "why": None, "opens": str(table)}
            for table, old, new in self._changing
            if old and new and old[0] != new[0]
            for grant, _ in self._opening(new[:1])
            if not _source(grant, old[:1]) and self._counts(grant, table)
        ]

    def _counts(self, grant: Json, table: TableName) -> bool:
        """It is active, or is dormant only until this sync has changed its table."""
        waking = self._before.get(table) != self._after.get(table)
        held = grant["status"] != "expired" and not grant["orphaned"]
        return held and (grant["status"] == "active" or waking)

    def _why(self, table: TableName, through: TableName) -> str:
        rows = self._after.get(table)
        if rows is None:
            return f"{table} would be {'dropped' if table in self._dropped else 'closed'}"
        if through != table:
            return f"{table} would no longer get rows through {through}"
        if rows.parent:
            return f"{table} would follow {rows.parent.table}"
        columns = "columns" if len(rows.columns) > 1 else "column"
        return f"the record-type {columns} of {table} would be {rows}"

    def _opening(self, chain: Links) -> Iterator[tuple[Json, TableName]]:
        for scope in dict.fromkeys(scope for table, _ in chain for scope in _scopes(table)):
            for grant in self._by_scope.get(scope, ()):
                if through := _source(grant, chain):
                    yield grant, through

    @cached_property
    def _by_scope(self) -> dict[str, list[Json]]:
        by_scope = defaultdict(list)
        for grant in self._grants():
            by_scope[grant["table"]].append(grant)
        return by_scope


def _filters(config: Config, outcome: Outcome) -> tuple[RowFilter | None, RowFilter | None]:
    """Before the sync and after it. None gives no rows."""
    if outcome.protection:
        return outcome.before.rows, outcome.protection.rows
    if outcome.before.rows:
        return outcome.before.rows, outcome.before.rows
    if outcome.state in (State.SKIPPED, State.GONE):
        return None, None
    rows = config.policy(outcome.table).restrictions.rows
    return (None if outcome.action == "create" else rows), rows


def _chain(table: TableName, filters: Filters) -> Links:
    links: dict[TableName, RowFilter] = {}
    while table not in links and (rows := filters.get(table)):
        links[table] = rows
        table = rows.parent.table if rows.parent else table
    return list(links.items())


def _scopes(table: TableName) -> tuple[str, str]:
    return str(table), all_tables_in(table.database)


def _source(grant: Json, chain: Links) -> TableName | None:
    """The nearest table of the chain whose rows the grant opens."""
    return next((table for table, rows in chain if _opens(grant, table, rows)), None)


def _opens(grant: Json, table: TableName, rows: RowFilter) -> bool:
    if grant["table"] not in _scopes(table):
        return False
    if grant["all_rows"] or rows.parent:
        return bool(grant["all_rows"])
    if where := grant.get("where"):
        return RowFilter.of(*where) == rows
    if len(rows.columns) > 1 or grant["record_type_column"] != str(rows):
        return False
    return bool(rows.columns) or grant["record_type"] == table.table
