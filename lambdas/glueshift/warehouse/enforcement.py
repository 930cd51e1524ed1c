"""Turns a Protection into a query view's SELECT. No other code decides what SQL shows a reader.

Redshift may run a reader's predicate before the view's WHERE. So a guarded column repeats the
WHERE's test in a CASE, and gives that predicate NULL for a hidden row.
"""

from collections.abc import Iterable
from typing import NamedTuple

from glueshift.object_names import RECORD_TYPE, Names
from glueshift.planning.comment import ViewComment
from glueshift.planning.existing import Column
from glueshift.protection import RowFilter, Treatment, ViewColumn
from glueshift.table_names import TableName, all_tables_in
from glueshift.warehouse.sql import Sql, aliased, cast, comma, fill, identifier, literal


class _Condition(NamedTuple):
    """Something that holds for the reader and a row of the copy, in two spellings.

    The select list cannot use the WHERE's subquery: BI tools group by a view's columns, and
    Redshift takes no subquery in a GROUP BY. It reads the outcome of a join instead.
    """

    in_where: Sql
    join: Sql
    in_select: Sql  # needs the join


def view_query(names: Names, columns: tuple[Column, ...], comment: ViewComment) -> Sql:
    protection = comment.protection
    if comment.copy is None or protection.rows is None:
        return fill("no_rows", columns=comma(aliased(_null(c), c.name) for c in columns))
    conditions = _row_conditions(names, comment.table, protection.rows)
    allowed = _any(condition.in_select for condition in conditions)
    treated = {column.name: column for column in protection.columns}
    joined = conditions if any(column.guarded for column in protection.columns) else []
    return fill(
        "filtered_rows",
        columns=comma(aliased(_value(c, treated.get(c.name), allowed), c.name) for c in columns),
        copy=identifier(names.data_schema, comment.copy),
        joins=Sql("".join(f"\n{condition.join}" for condition in joined)),
        filter=_any(condition.in_where for condition in conditions),
    )


def _value(column: Column, treated: ViewColumn | None, allowed: Sql) -> Sql:
    if treated is None or treated.treatment is not Treatment.SHOWN:
        return _null(column)
    value = _of_copy(column.name)
    if not treated.guarded:
        return value
    # CASE forgets a width or a scale, and a view can be replaced only by one of the same types.
    return cast(fill("only_if", condition=allowed, value=value), column.type)


def _row_conditions(names: Names, table: TableName, rows: RowFilter) -> list[_Condition]:
    """The reader sees a row if any of these holds."""
    grants = fill(
        "readers_grants",
        control=identifier(names.control_schema),
        table=literal(str(table)),
        database=literal(all_tables_in(table.database)),
    )
    if rows.column is None:
        holds = fill("holds_table_name", grants=grants, record_type=literal(table.table))
        return [_about_reader("whole_table", holds)]
    granted = fill("granted_record_types", grants=grants, record_type_column=literal(rows.column))
    return [
        _about_reader("whole_table", fill("holds_all_rows", grants=grants)),
        _about_row("granted", _of_copy(RECORD_TYPE), granted),
    ]


def _about_row(name: str, key: Sql, keys: Sql) -> _Condition:
    """The row's `key` is among `keys`: a query with one column, named key, and perhaps repeats."""
    alias = identifier(name)
    return _Condition(
        fill("key_is_listed", key=key, keys=keys),
        fill("join_keys", key=key, keys=keys, alias=alias),
        fill("key_matched", alias=alias),
    )


def _about_reader(name: str, condition: Sql) -> _Condition:
    """A flag, the same for every row."""
    keys = fill("keys_of_any_row", condition=condition)
    return _about_row(name, fill("key_of_any_row"), keys)._replace(in_where=condition)


def _of_copy(name: str) -> Sql:
    """Always qualified, so that no column's name can be taken for one of a join's."""
    return identifier("copy", name)


def _null(column: Column) -> Sql:
    return cast(Sql("NULL"), column.type)


def _any(conditions: Iterable[Sql]) -> Sql:
    return Sql(" OR ".join(conditions))
