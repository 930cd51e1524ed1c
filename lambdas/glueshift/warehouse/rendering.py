"""The statements of each step. Pure, so that a plan can be printed as well as run."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime

from glueshift.catalog.types import Scalar
from glueshift.object_names import CopyName, Names
from glueshift.planning.desired import CopyColumn, Field
from glueshift.planning.existing import Column, Mark
from glueshift.planning.steps import Build, CreateSchema, DropCopy, DropView, Publish, Refresh, Step
from glueshift.table_names import TableName, all_tables_in
from glueshift.warehouse.sql import (
    Sql,
    Statement,
    comma,
    deployment_parts,
    fill,
    identifier,
    literal,
    relation,
    type_name,
)

_MAX_VARCHAR_BYTES = 65535


@dataclass(frozen=True)
class Renderer:
    names: Names
    spectrum_role: str

    def history(self, step: Step, now: float) -> Statement | None:
        """What records a change to a query view. It goes in one transaction with the change."""
        if not isinstance(step, Publish | DropView) or step.superseded:
            return None
        if isinstance(step, DropView):
            return self._record(now, "dropped", Mark(step.table), [])
        return self._record(now, "open" if step.mark.copy else "closed", step.mark, _shown(step))

    def statements(self, step: Step) -> list[Statement]:
        match step:
            case CreateSchema(schema, None):
                return [self._statement("create_schema", schema=identifier(schema))]
            case CreateSchema(schema, str(database)):
                return [
                    self._statement(
                        "create_external_schema",
                        schema=identifier(schema),
                        glue_database=literal(database),
                        role=literal(self.spectrum_role),
                    )
                ]
            case Build():
                return [self._build(step)]
            case Refresh(copy):
                return [self._statement("refresh", copy=self._copy(copy))]
            case Publish():
                return self._publish(step)
            case DropView(_, view):
                return [self._statement("drop_view", view=relation(view))]
            case DropCopy(copy, storage):
                return [self._statement(f"drop_{storage}", copy=self._copy(copy))]
        raise AssertionError(step)

    def _statement(self, template: str, /, *parameters: object, **parts: Sql) -> Statement:
        return Statement(fill(template, **deployment_parts(self.names), **parts), parameters)

    def _copy(self, copy: CopyName | str) -> Sql:
        return identifier(self.names.data_schema, str(copy))

    def _build(self, step: Build) -> Statement:
        shape, layout = step.shape, []
        if shape.dist_key:
            layout.append(fill("dist_key", column=identifier(shape.dist_key)))
        if shape.sort_key:
            layout.append(fill("sort_key", columns=comma(map(identifier, shape.sort_key))))
        return self._statement(
            f"build_{shape.storage}",
            copy=self._copy(step.copy),
            layout=Sql(" ".join(layout)),
            columns=comma(map(_copy_column, shape.columns)),
            record_type=_record_type(step.table, shape.record_type),
            source=identifier(self.names.external_schema(shape.glue_database), step.table.table),
        )

    def _publish(self, step: Publish) -> list[Statement]:
        view, schema, mark = relation(step.view), identifier(step.view.schema), step.mark
        query = self._query(step.columns, set(_shown(step)), mark)
        statements = []
        if step.create_schema:
            statements.append(self._statement("create_schema", schema=schema))
            statements.append(self._statement("grant_schema", schema=schema))
        if step.how == "recreate":
            statements.append(self._statement("drop_view", view=view))
        if step.how == "replace":
            statements.append(self._statement("replace_view", view=view, query=query))
        else:
            statements.append(self._statement("create_view", view=view, query=query))
            statements.append(self._statement("grant_view", view=view))
        statements.append(self._statement("mark_view", view=view, mark=literal(mark.to_json())))
        return statements

    def _query(self, columns: tuple[Column, ...], shown: set[str], mark: Mark) -> Sql:
        selected = comma(
            identifier(column.name)
            if column.name in shown
            else _aliased(_cast(Sql("NULL"), column.type), column.name)
            for column in columns
        )
        if mark.copy is None:
            return fill("no_rows", columns=selected)
        return fill(
            "rows_by_column" if mark.record_type_column else "rows_by_table_name",
            columns=selected,
            copy=self._copy(mark.copy),
            control=identifier(self.names.control_schema),
            table=literal(str(mark.table)),
            database=literal(all_tables_in(mark.table.database)),
            record_type_column=literal(mark.record_type_column or ""),
            record_type=literal(mark.table.table),
        )

    def _record(self, now: float, status: str, mark: Mark, shown: list[str]) -> Statement:
        while len(columns := json.dumps(shown)) > _MAX_VARCHAR_BYTES:
            shown = [*shown[: len(shown) * 9 // 10], "..."]
        return self._statement(
            "record_view_change",
            datetime.fromtimestamp(now, UTC).replace(tzinfo=None),
            str(mark.table),
            status,
            mark.record_type_column or "",
            columns,
        )


def _shown(step: Publish) -> list[str]:
    blank = set(step.mark.blank)
    return [column.name for column in step.columns if step.mark.copy and column.name not in blank]


def _cast(value: Sql, kind: str) -> Sql:
    return fill("cast", value=value, type=type_name(kind))


def _aliased(value: Sql, name: str) -> Sql:
    return Sql(f"{value} AS {identifier(name)}")


def _copy_column(column: CopyColumn) -> Sql:
    # Glue's types are lossy for Iceberg, so a column is cast only when it has to be.
    value = identifier("source", *column.source.path)
    return _aliased(_cast(value, column.type) if column.cast else value, column.name)


def _record_type(table: TableName, field: Field | None) -> Sql:
    if field is None:
        return fill("record_type_of_other", value=literal(table.table))
    assert isinstance(field.type, Scalar)
    kind = field.type.redshift
    value = identifier("source", *field.path)
    if "char" in kind:
        return fill("record_type_of_text", value=value)
    if len(field.path) > 1:
        value = _cast(value, kind)
    return fill(f"record_type_of_{kind if kind in ('boolean', 'date') else 'other'}", value=value)
