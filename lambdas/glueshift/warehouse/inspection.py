"""Reads what exists from Redshift's catalog. Only what the sync user owns counts as ours."""

from collections import defaultdict
from dataclasses import dataclass

from glueshift.config.policy import MATERIALIZED_VIEW, TABLE
from glueshift.object_names import RECORD_TYPE, CopyName, Relation
from glueshift.planning.desired import Serve
from glueshift.planning.existing import Column, Copy, Existing, Mark, View
from glueshift.planning.planner import Target
from glueshift.table_names import TableName
from glueshift.warehouse.connection import Connection, Row

INSPECTION_PARAMETERS = 9


@dataclass(frozen=True)
class Inventory:
    views: dict[Relation, TableName | None]  # None where the comment is not ours
    copies: dict[CopyName, str]  # with the storage of each


def inspect(connection: Connection, target: Target) -> Existing:
    return existing_in(connection.run("inspect_table", *inspection_parameters(target)), target)


def inspection_parameters(target: Target) -> list[str]:
    names, view, goal = target.names, target.view, target.goal
    stem = CopyName.stem_of(target.table)
    database = goal.glue_database if isinstance(goal, Serve) else target.table.database
    return [
        *(f"{stem}_0", f"{stem}_g", names.data_schema),
        *(view.name, view.schema, stem),
        *(view.schema, names.data_schema, names.external_schema(database)),
    ]


def existing_in(rows: list[Row], target: Target) -> Existing:
    names, view = target.names, target.view
    schemas: dict[str, str] = {}
    relations: dict[Relation, tuple[str, str, str | None]] = {}
    columns: dict[Relation, list[Column]] = defaultdict(list)
    dependents: dict[Relation, list[Relation]] = defaultdict(list)
    for kind, schema, name, _, first, second in sorted(rows, key=lambda row: row[3]):
        if kind == "schema":
            schemas[schema] = first
        elif kind == "column":
            columns[Relation(schema, name)].append(Column(first, second))
        elif kind == "dependent":
            dependents[Relation(schema, name)].append(Relation(first, second))
        else:
            relations[Relation(schema, name)] = (kind, first, second)

    foreign = {schema for schema, owner in schemas.items() if owner != names.sync_user}
    taken = [f"schema {schema} belongs to {schemas[schema]}" for schema in sorted(foreign)]
    # A view of ours over one of these copies is this table's, whatever its name and comment.
    expected = {view}.union(*(dependents[at] for at in relations if at.schema == names.data_schema))
    views, copies = [], []
    for at, (kind, owner, comment) in relations.items():
        ours = owner == names.sync_user and at.schema not in foreign
        mark = Mark.from_json(comment) if ours else None
        if at.schema == names.data_schema and ours:
            if copy := CopyName.parse(at.name):
                copies.append((at, copy, _storage(kind)))
        elif ours and kind == "v" and (mark.table == target.table if mark else at in expected):
            views.append(View(at, tuple(columns[at]), mark, tuple(dependents[at])))
        elif at.schema in schemas.keys() - foreign:
            holder = f"the view of {mark.table}" if mark else f"owned by {owner}"
            taken.append(f"{at.schema}.{at.name} is {holder}")
    our_views = {view.relation for view in views}
    return Existing(
        frozenset(schemas.keys() - foreign),
        tuple(views),
        tuple(
            Copy(
                copy,
                storage,
                tuple(column for column in columns[at] if column.name != RECORD_TYPE),
                tuple(other for other in dependents[at] if other not in our_views),
            )
            for at, copy, storage in copies
        ),
        tuple(taken),
    )


def inventory(connection: Connection) -> Inventory:
    found = Inventory({}, {})
    for schema, name, kind, comment in connection.run("inventory", connection.names.sync_user):
        if schema == connection.names.data_schema and (copy := CopyName.parse(name)):
            found.copies[copy] = _storage(kind)
        elif kind == "v" and not connection.names.is_private(schema):
            mark = Mark.from_json(comment)
            found.views[Relation(schema, name)] = mark.table if mark else None
    return found


def _storage(relkind: str) -> str:
    """Redshift lists a materialized view as a view, so anything but a table is one."""
    return TABLE if relkind == "r" else MATERIALIZED_VIEW
