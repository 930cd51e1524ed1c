"""Reads the account's own Glue Data Catalog."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from glueshift.aws import AccessDeniedError, NotFoundError, aws_errors
from glueshift.catalog.glue_table import parse_table, projects_partitions, version_of
from glueshift.catalog.source import Hidden, Missing, Sighting
from glueshift.tables import TableName, glob_matches

if TYPE_CHECKING:
    from mypy_boto3_glue import GlueClient


class GlueCatalog:
    def __init__(self, glue: "GlueClient", patterns: tuple[str, ...]) -> None:
        self._glue = glue
        self._patterns = patterns

    def databases(self) -> Iterator[str]:
        globs = [pattern for pattern in self._patterns if "*" in pattern]
        yield from (pattern for pattern in self._patterns if "*" not in pattern)
        if not globs:
            return
        with aws_errors("glue:GetDatabases"):
            for page in self._glue.get_paginator("get_databases").paginate():
                names = (database["Name"].lower() for database in page["DatabaseList"])
                yield from (n for n in names if any(glob_matches(glob, n) for glob in globs))

    def versions(self, database: str) -> Iterator[tuple[TableName, str]]:
        with aws_errors("glue:GetTables"):
            for page in self._glue.get_paginator("get_tables").paginate(DatabaseName=database):
                for table in page["TableList"]:
                    yield TableName(database, table["Name"].lower()), version_of(table)

    def read(self, name: TableName) -> Sighting:
        try:
            with aws_errors("glue:GetTable"):
                table = self._glue.get_table(DatabaseName=name.database, Name=name.table)["Table"]
            has_partitions = not projects_partitions(table) or self._has_partitions(name)
        except NotFoundError:
            return Missing()
        except AccessDeniedError as error:
            # Under Lake Formation a deleted table can answer this too.
            return Hidden(
                f"{error} Allow the sync function that action, and DESCRIBE in Lake Formation."
            )
        return parse_table(name, table, has_partitions=has_partitions)

    def _has_partitions(self, name: TableName) -> bool:
        pages = self._glue.get_paginator("get_partitions").paginate(
            DatabaseName=name.database, TableName=name.table, PaginationConfig={"PageSize": 1}
        )
        with aws_errors("glue:GetPartitions"):
            return any(page["Partitions"] for page in pages)
