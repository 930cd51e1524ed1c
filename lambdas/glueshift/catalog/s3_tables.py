"""A namespace of a table bucket. S3 Tables gives the pointer, and Glue the schema.

Neither call gives access to data, and the bucket's objects are never listed.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from glueshift.aws import AccessDeniedError, NotFoundError, aws_errors
from glueshift.catalog import needs
from glueshift.catalog.glue import read_glue_table
from glueshift.catalog.lookup import Hidden, Lineage, Lookup, Missing, SourceTable
from glueshift.config.sources import Namespace, Source
from glueshift.table_names import TableName

if TYPE_CHECKING:
    from mypy_boto3_glue import GlueClient
    from mypy_boto3_s3tables import S3TablesClient

_NO_METADATA = "no metadata"


@dataclass(frozen=True)
class BucketTables:
    s3tables: "S3TablesClient"
    glue: "GlueClient"
    source: Source
    namespace: Namespace

    def versions(self) -> Iterator[tuple[TableName, str]]:
        pages = self.s3tables.get_paginator("list_tables").paginate(
            tableBucketARN=self.source.warehouse, namespace=self.namespace.name
        )
        try:
            with aws_errors("s3tables:ListTables"):
                tables = [table["name"] for page in pages for table in page["tables"]]
        except AccessDeniedError as error:
            raise AccessDeniedError(needs.denial(self.source, "listTables")) from error
        for table in tables:
            pointer = self._pointer(table)
            version = pointer if isinstance(pointer, str) else pointer.version
            yield TableName(self.namespace.database, table), version

    def read(self, name: TableName) -> Lookup:
        pointer, link = self._pointer(name.table), self.namespace.glue_database
        if not isinstance(pointer, str):
            return pointer
        if pointer == _NO_METADATA:
            reason = "It has no schema yet. Write to it, or create it with one."
            return SourceTable(name, link, (), "", pointer, unusable=reason)
        assert self.source.bucket
        try:
            table = read_glue_table(
                self.glue,
                name,
                CatalogId=self.source.bucket.catalog_id,
                DatabaseName=self.namespace.name,
            )
        except AccessDeniedError:
            return Hidden(needs.denial(self.source, "loadTable"))
        except NotFoundError:
            return Hidden(
                "The table bucket has it, but Glue's s3tablescatalog does not. "
                "Turn on the bucket's integration with AWS analytics services."
            )
        lineage = table.lineage or Lineage(
            None, {}, frozenset()
        )  # it is Iceberg, whatever Glue says
        return replace(
            table, glue_database=link, version=pointer, data_version=pointer, lineage=lineage
        )

    def _pointer(self, table: str) -> str | Missing | Hidden:
        try:
            with aws_errors("s3tables:GetTableMetadataLocation"):
                reply = self.s3tables.get_table_metadata_location(
                    tableBucketARN=self.source.warehouse, namespace=self.namespace.name, name=table
                )
        except NotFoundError:
            return Missing()
        except AccessDeniedError:
            return Hidden(needs.denial(self.source, "loadTable"))
        return reply.get("metadataLocation") or _NO_METADATA
