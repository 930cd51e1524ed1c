"""Rewrite the queries with which redshift_connector and sqlalchemy-redshift list objects."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

from glueshift_sandbox.tokens import Statement

# catalog.sql has a view of each, with the rows and columns that Redshift has.
_SHIMMED = frozenset({"pg_class", "pg_attribute", "pg_attrdef", "pg_group"})
# The sandbox has no late-binding views, and lists no external tables.
_UNLISTED = r"FROM (?:PG_GET_LATE_BINDING_VIEW_COLS|SVV_EXTERNAL_TABLES|SVV_EXTERNAL_COLUMNS)"
_ALIASES = frozenset({"schema", "table_schem", "table_name"})


def adapt(statement: Statement) -> None:
    names = {token.name for token in statement.tokens if token.is_name}
    if names.isdisjoint(_SHIMMED | {"svv_tables", "svv_columns"}):
        return
    keys = [token.key for token in statement.tokens]
    depths = list(accumulate((key == "(") - (key == ")") for key in keys))
    for source in statement.sources():
        if source.name in _SHIMMED and source.schema in (None, "pg_catalog"):
            statement.replace(source.start, source.end, f"pg_sandbox.{source.name}")
    for start, _ in statement.find(r"PG_CATALOG \. \w+ \."):
        if statement.tokens[start + 2].name in _SHIMMED:
            statement.replace(start, start + 1, "pg_sandbox")
    for start, end in statement.find(r"IS_AUTOINCREMENT(?= AS IS_GENERATEDCOLUMN)"):
        statement.replace(start, end, "'NO'")
    _name_subqueries(statement, depths)
    for start, end in _branches(statement, depths):
        _resolve_aliases(statement, depths, start, end)
        if start and any(start < at < end for at, _ in statement.find(_UNLISTED)):
            statement.replace(start, end)


def _branches(statement: Statement, depths: list[int]) -> Iterator[tuple[int, int]]:
    """The ranges of the outermost query's branches, each from its UNION up to any ORDER BY."""
    edges = [at for at, _ in statement.find("UNION|ORDER BY") if not depths[at]]
    return pairwise([0, *edges, len(depths)])


def _name_subqueries(statement: Statement, depths: list[int]) -> None:
    """PostgreSQL before version 16 wants an alias for a subquery in FROM."""
    for start, _ in statement.find(r"FROM \( SELECT"):
        if depths[start] in depths[start + 1 :]:
            close = depths.index(depths[start], start + 1)
            if statement.key(close + 1) in ("WHERE", "UNION"):
                statement.replace(close, close + 1, ") AS listed")


def _resolve_aliases(statement: Statement, depths: list[int], start: int, end: int) -> None:
    """Redshift lets WHERE use an alias from the select list.

    https://docs.aws.amazon.com/redshift/latest/dg/r_SELECT_list.html
    """
    tokens, columns = statement.tokens, {}
    for at, stop in statement.find(r'(?:(?<=, )|(?<=SELECT ))(?:\w+ \. )?\w+ AS (?:\w+|")'):
        if start <= at < end and not depths[at] and tokens[stop - 1].name in _ALIASES:
            columns[tokens[stop - 1].name] = "".join(t.text for t in tokens[at : stop - 2])
    for at, _ in statement.find(r"(?<=AND )\w+ (?:=|LIKE)"):
        if start <= at < end and not depths[at] and tokens[at].name in columns:
            statement.replace(at, at + 1, columns[tokens[at].name])
