"""Every configured source as one catalog. A source differs only in how it is listed and read."""

from collections.abc import Iterator

import boto3

from glueshift.aws import CLIENT_CONFIG
from glueshift.catalog.glue import GlueTables, list_databases
from glueshift.catalog.lookup import Lookup, Tables
from glueshift.catalog.s3_tables import BucketTables
from glueshift.config import Config
from glueshift.config.sources import Source
from glueshift.errors import PermanentError
from glueshift.table_names import TableName


class Catalog:
    def __init__(self, config: Config, session: boto3.Session) -> None:
        self._config = config
        self._glue = session.client("glue", config=CLIENT_CONFIG)
        self._mounted: dict[str, Tables] = {}
        for source in config.sources:
            self._mount(source, session)

    def databases(self) -> Iterator[str]:
        config = self._config
        yield from self._mounted
        yield from (d for d in config.databases if "*" not in d and config.covers_database(d))
        if not any("*" in pattern for pattern in config.databases):
            return
        listed = list(filter(config.covers_glue_database, list_databases(self._glue)))
        yield from listed
        if hidden := config.namespaces.keys() & listed:
            raise PermanentError(
                f"The Glue database {min(hidden)} is left out, because a namespace of another "
                "source has its name. Give that source a database_prefix."
            )

    def versions(self, database: str) -> Iterator[tuple[TableName, str]]:
        return self._tables(database).versions()

    def read(self, name: TableName) -> Lookup:
        return self._tables(name.database).read(name)

    def _tables(self, database: str) -> Tables:
        return self._mounted.get(database) or GlueTables(self._glue, database)

    def _mount(self, source: Source, session: boto3.Session) -> None:
        if not source.is_rest:
            s3tables = session.client("s3tables", config=CLIENT_CONFIG)
            for namespace in source.namespaces:
                tables = BucketTables(s3tables, self._glue, source, namespace)
                self._mounted[namespace.database] = tables
            return
        try:
            from glueshift.catalog.rest import RestClient, RestTables
        except ModuleNotFoundError as error:
            raise PermanentError(
                f'[[rest_catalogs]] needs {error.name}. Install the extra: pip install ".[rest]".'
            ) from error
        client = RestClient(source, session)
        for namespace in source.namespaces:
            rest = RestTables(client, namespace)
            own = (
                GlueTables(self._glue, namespace.database, rest) if source.is_glue_itself else None
            )
            self._mounted[namespace.database] = own or rest
