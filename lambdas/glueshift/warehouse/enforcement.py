"""Turns a Protection into a query view's SELECT. No other code decides what SQL shows a reader."""

from glueshift.object_names import Names
from glueshift.planning.comment import ViewComment
from glueshift.planning.existing import Column
from glueshift.table_names import all_tables_in
from glueshift.warehouse.sql import Sql, aliased, cast, comma, fill, identifier, literal


def view_query(names: Names, columns: tuple[Column, ...], comment: ViewComment) -> Sql:
    table, rows, shown = comment.table, comment.protection.rows, set(comment.protection.shown)
    selected = comma(
        identifier(column.name)
        if column.name in shown
        else aliased(cast(Sql("NULL"), column.type), column.name)
        for column in columns
    )
    if comment.copy is None or rows is None:
        return fill("no_rows", columns=selected)
    return fill(
        "rows_by_column" if rows.column else "rows_by_table_name",
        columns=selected,
        copy=identifier(names.data_schema, comment.copy),
        control=identifier(names.control_schema),
        table=literal(str(table)),
        database=literal(all_tables_in(table.database)),
        record_type_column=literal(rows.column or ""),
        record_type=literal(table.table),
    )
