"""Iceberg REST catalogs, through pyiceberg. Imported only where one is configured.

It reads metadata and nothing else. A reply may hold storage credentials that nobody asked for, and
pyiceberg's errors quote replies, so no such error is ever passed on, chained or logged.
"""

import functools
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import boto3
import requests
from pyiceberg import exceptions
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.table import Table

from glueshift.aws import CLIENT_CONFIG, AccessDeniedError, NotFoundError
from glueshift.catalog import needs
from glueshift.catalog.iceberg import NOT_IN_S3, Metadata, last_change_of_rows, refine
from glueshift.catalog.lookup import Hidden, Lookup, Missing, SourceTable
from glueshift.catalog.oauth import TIMEOUT, Tokens
from glueshift.catalog.types import stored_form
from glueshift.config.sources import Api, Namespace, Source
from glueshift.errors import GlueshiftError, PermanentError, TransientError
from glueshift.table_names import TableName
from glueshift.text import digest

_SIGNING_NAMES = {Api.GLUE_REST: "glue", Api.S3_TABLES_REST: "s3tables"}
_DELEGATION = "X-Iceberg-Access-Delegation"
_AWS_HOSTS = (".amazonaws.com", ".amazonaws.com.cn", ".api.aws")
_PASSING = (
    requests.ConnectionError,
    requests.Timeout,
    exceptions.ServerError,
    exceptions.ServiceUnavailableError,
    exceptions.TooManyRequestsError,
)


class _MetadataOnly(RestCatalog):
    def __init__(self, tokens: Tokens | None, **properties: str) -> None:
        self._tokens = tokens
        self._signed = "rest.sigv4-enabled" in properties
        super().__init__("source", **properties)

    def _create_session(self) -> requests.Session:
        self.properties["auth"] = {"type": "noop"}  # a server's defaults could name a class to load
        session = super()._create_session()
        # pyiceberg asks for vended credentials by default, and Lakekeeper sends them unless told
        # not to: https://docs.lakekeeper.io/docs/latest/storage/
        session.headers.pop(_DELEGATION, None)
        if not self._signed:
            session.headers[_DELEGATION] = "client-managed"
        session.auth = self._authorize
        session.request = functools.partial(session.request, timeout=TIMEOUT)  # type: ignore[method-assign]
        return session

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._tokens:
            request.headers["Authorization"] = self._tokens.authorization()
        return request

    def _refresh_token(self) -> None:
        if self._tokens:
            self._tokens.forget()

    def _load_file_io(self, *_: object, **__: object) -> Any:
        """No file is ever opened, so pyarrow is not needed and no credential is used."""
        return None


class RestClient:
    """One source's connection, made on first use."""

    def __init__(self, source: Source, session: boto3.Session) -> None:
        self.source = source
        self._region = session.region_name
        secrets = session.client("secretsmanager", config=CLIENT_CONFIG)
        self._tokens = Tokens(source.oauth, secrets) if source.oauth else None

    def table_names(self, namespace: str) -> list[str]:
        catalog = self._catalog
        with self._errors("listTables"):
            return [identifier[-1] for identifier in catalog.list_tables((namespace,))]

    def load(self, namespace: str, table: str) -> Table:
        catalog = self._catalog
        with self._errors("loadTable"):
            loaded: Table = catalog.load_table((namespace, table))
            return loaded

    @functools.cached_property
    def _catalog(self) -> RestCatalog:
        source = self.source
        properties = {"uri": source.uri or "", "warehouse": source.warehouse}
        if service := _SIGNING_NAMES.get(source.api):
            properties |= {
                "uri": source.uri or f"https://{service}.{self._region}.amazonaws.com/iceberg",
                "rest.sigv4-enabled": "true",
                "rest.signing-name": service,
                "rest.signing-region": self._region,
            }
        with self._errors("getConfig"):
            return _MetadataOnly(self._tokens, **properties)

    @contextmanager
    def _errors(self, operation: needs.Operation) -> Iterator[None]:
        try:
            yield
        except GlueshiftError:
            raise
        except Exception as error:
            raise self._plain(operation, error) from None

    def _plain(self, operation: needs.Operation, error: Exception) -> GlueshiftError:
        failed = f"{operation} failed on {self.source.api} ({type(error).__name__})."
        if isinstance(error, exceptions.ForbiddenError):
            return AccessDeniedError(needs.denial(self.source, operation))
        if isinstance(error, exceptions.UnauthorizedError):
            if self._tokens:
                self._tokens.forget()
            return PermanentError(
                f"{failed} Check token_url and scope. Lakekeeper takes only JWTs, and Zitadel's "
                "tokens are opaque unless the service account says otherwise."
            )
        absent = isinstance(error, exceptions.NoSuchTableError | exceptions.NoSuchNamespaceError)
        # Any 404 becomes one of those, a proxy's too. The message starts with the server's word.
        if absent and re.match(r"no_?such|entitynotfound", str(error), re.I):
            return NotFoundError(failed)
        if isinstance(error, _PASSING):
            return TransientError(f"{failed} Check that the functions can reach it.")
        return PermanentError(f"{failed} Check its uri and warehouse, and the server's log.")


class RestTables:
    def __init__(self, client: RestClient, namespace: Namespace) -> None:
        self._client = client
        self._namespace = namespace

    def versions(self) -> Iterator[tuple[TableName, str]]:
        """A listing has only names, so this loads each table."""
        for table in self._client.table_names(self._namespace.name):
            name = TableName(self._namespace.database, table.lower())
            try:
                yield name, self.read(name).version
            except PermanentError:  # its worker will record why
                yield name, "unreadable"

    def read(self, name: TableName) -> Lookup:
        try:
            return self._describe(name, self._client.load(self._namespace.name, name.table))
        except AccessDeniedError as error:
            return Hidden(str(error))
        except NotFoundError:
            return self._absent(name)

    def _absent(self, name: TableName) -> Lookup:
        try:
            listed = self._client.table_names(self._namespace.name)
        except NotFoundError:
            listed = []
        if any(table != name.table and table.lower() == name.table for table in listed):
            reason = (
                "Its name has capitals, which Glue's federation hides from Redshift. Rename it."
            )
            return SourceTable(
                name, self._namespace.glue_database, (), "", "capitals", None, reason
            )
        if self._client.source.trust_not_found:
            return Missing()
        return Hidden(
            "The catalog answered 404, as it may also for a table that its client cannot see. "
            "If the client can see every table, set trust_not_found = true."
        )

    def _describe(self, name: TableName, table: Table) -> SourceTable:
        stored = table.metadata
        fields = json.loads(table.schema().model_dump_json())["fields"]
        schemas = [json.loads(schema.model_dump_json())["fields"] for schema in stored.schemas]
        metadata = Metadata(
            stored.format_version, str(stored.table_uuid), stored.location, fields, schemas
        )
        history = {
            s.snapshot_id: (s.summary.operation.value if s.summary else "", s.parent_snapshot_id)
            for s in stored.snapshots
        }
        rows = last_change_of_rows(stored.current_snapshot_id, history)
        found = refine(SourceTable(name, self._namespace.glue_database, (), "", "", rows), metadata)
        host = urlsplit(table.config.get("s3.endpoint", "")).hostname
        if self._client.source.api is Api.OTHER_REST and host and not host.endswith(_AWS_HOSTS):
            found = replace(found, unusable=NOT_IN_S3)  # it only speaks S3's protocol
        columns = [(column.name, stored_form(column.type)) for column in found.columns]
        version = digest(found.identity, columns, rows, found.unusable, stored.format_version)
        return replace(found, version=version)
