"""Turns a Protection into a query view's SELECT. No other code decides what SQL shows a reader.

Redshift may run a reader's predicate before the view's WHERE. So a guarded column repeats the
WHERE's test in a CASE, and gives that predicate NULL for a hidden row.
"""

from typing import NamedTuple

from glueshift.object_names import Names
from glueshift.planning.comment import ViewComment
from glueshift.planning.existing import Column
from glueshift.protection import Treatment, ViewColumn
from glueshift.row_filter import RowFilter
from glueshift.table_names import TableName, all_tables_in
from glueshift.warehouse.sql import Sql, aliased, cast, comma, fill, identifier, literal


class _Match(NamedTuple):
    """A test that the select list can make.

    BI tools group by a view's columns, and Redshift takes no subquery in a GROUP BY. So the
    subquery goes in a join that neither adds nor drops a row, and the column reads its outcome.
    """

    join: Sql
    found: Sql


class _Rows(NamedTuple):
    """Whether the reader may see a row of the copy."""

    plain_filter: Sql
    match: _Match
    filter_with_match: Sql  # the same rows, without repeating the join's work


def view_query(names: Names, columns: tuple[Column, ...], comment: ViewComment) -> Sql:
    protection = comment.protection
    if comment.copy is None or protection.rows is None:
        nulls = comma(aliased(_null(column), column.name) for column in columns)
        return fill("no_rows", columns=nulls, control=identifier(names.control_schema))
    rows = _rows(_grants(names, comment.table), comment.table, protection.rows)
    treated = {column.name: column for column in protection.columns}
    guarded = any(column.guarded for column in protection.columns)
    matches = [rows.match] if guarded else []
    return fill(
        "filtered_rows",
        columns=comma(aliased(_value(c, treated.get(c.name), rows), c.name) for c in columns),
        copy=identifier(names.data_schema, comment.copy),
        joins=Sql("".join(f"\n{match.join}" for match in matches)),
        filter=rows.filter_with_match if guarded else rows.plain_filter,
    )


def _value(column: Column, treated: ViewColumn | None, rows: _Rows) -> Sql:
    if treated is None or treated.treatment is not Treatment.SHOWN:
        return _null(column)
    value = _of_copy(column.name)
    if not treated.guarded:
        return value
    # CASE forgets a width or a scale, and a view can be replaced only by one of the same types.
    return cast(fill("only_if", condition=rows.match.found, value=value), column.type)


def _grants(names: Names, table: TableName) -> Sql:
    return fill(
        "readers_grants",
        control=identifier(names.control_schema),
        table=literal(str(table)),
        database=literal(all_tables_in(table.database)),
    )


def _rows(grants: Sql, table: TableName, rows: RowFilter) -> _Rows:
    if rows.column is None:
        holds = fill("holds_table_name", grants=grants, record_type=literal(table.table))
        return _Rows(holds, _flag("granted", holds), holds)
    column = literal(rows.column)
    all_rows = fill("holds_all_rows", grants=grants)
    record_type = fill("holds_record_type", grants=grants, column=column)
    keys = fill("keys_of_grants", grants=grants, column=column)
    match = _keyed("granted", fill("key_of_row", grants=grants), keys)
    # The match alone would give the same rows. But a planner that saw the very test of the CASE
    # in the WHERE could take it as proven, and drop the guard.
    return _Rows(_any(all_rows, record_type), match, _any(all_rows, match.found))


def _keyed(name: str, key: Sql, keys: Sql) -> _Match:
    """The row's `key` is among `keys`: a query with one column, named key, and perhaps repeats."""
    alias = identifier(name)
    return _Match(
        fill("join_keys", key=key, keys=keys, alias=alias), fill("key_matched", alias=alias)
    )


def _flag(name: str, condition: Sql) -> _Match:
    """Something about the reader, and so the same for every row."""
    return _keyed(name, fill("key_of_any_row"), fill("keys_of_any_row", condition=condition))


def _of_copy(name: str) -> Sql:
    """Always qualified, so that no column's name can be taken for one of a join's."""
    return identifier("copy", name)


def _null(column: Column) -> Sql:
    return cast(Sql("NULL"), column.type)


def _any(*conditions: Sql) -> Sql:
    return Sql(" OR ".join(conditions))
