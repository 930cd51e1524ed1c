"""What moto's Glue lacks for Iceberg: table metadata, table buckets, links and federation."""

import json
import uuid
from collections.abc import Callable, Iterable
from typing import Any

from botocore.exceptions import ClientError
from werkzeug import Response

from glueshift.aws import NotFoundError
from glueshift.catalog.rest_client import RestClient
from glueshift.config.sources import Namespace, Source
from glueshift_sandbox.aws import REGION, Call, Forward, refuse, reply
from glueshift_sandbox.clients import Clients
from glueshift_sandbox.lake import GlueTable

_RELAY_BUCKET = "sandbox-federation"


class Federation:
    def __init__(self, client: Clients, sources: Callable[[], Iterable[Source]]) -> None:
        self._client = client
        self._sources = sources

    def imitate(self, call: Call, forward: Forward) -> Response:
        """https://docs.aws.amazon.com/glue/latest/dg/glue-federation-s3tables.html"""
        if (call.service, call.operation) != ("glue", "GetTable"):
            return forward()
        account, _, bucket = call.body.get("CatalogId", "").partition(":s3tablescatalog/")
        detailed = "LATEST_ICEBERG_METADATA" in call.body.get("AttributesToGet", [])
        try:
            if bucket:
                arn = f"arn:aws:s3tables:{REGION}:{account}:bucket/{bucket}"
                table = self._in_bucket(arn, call.body["DatabaseName"], call.body["Name"])
            else:
                response = forward()
                if not detailed or response.status_code != 200:
                    return response
                table = json.loads(response.get_data())["Table"]
            if detailed:
                table["IcebergTableMetadata"] = self._metadata(table)
        except ClientError as error:
            code = "InvalidInputException" if detailed else "EntityNotFoundException"
            return refuse(code, str(error))
        return reply({"Table": table})

    def locate(self, database: str, name: str) -> GlueTable:
        """What Spectrum finds under a Glue database, which may be a link to another catalog."""
        for source in self._sources():
            for namespace in source.namespaces:
                if namespace.glue_database == database and not source.is_glue_itself:
                    return self._follow(source, namespace, name)
        return dict(self._client("glue").get_table(DatabaseName=database, Name=name)["Table"])

    def _follow(self, source: Source, namespace: Namespace, name: str) -> GlueTable:
        if not source.is_rest:
            return self._in_bucket(source.warehouse, namespace.name, name)
        # Federation asks the catalog for the metadata, and reads only data files from S3.
        # https://docs.aws.amazon.com/lake-formation/latest/dg/catalog-federation.html
        try:
            with self._client.lock:
                client = RestClient(source, self._client.session)
            metadata = json.dumps(client.load(namespace.name, name)["metadata"])
        except NotFoundError as error:
            raise ClientError({"Error": {"Code": "EntityNotFoundException"}}, "GetTable") from error
        s3, key = self._client("s3"), f"{uuid.uuid4().hex}.metadata.json"
        s3.create_bucket(Bucket=_RELAY_BUCKET)
        s3.put_object(Bucket=_RELAY_BUCKET, Key=key, Body=metadata)
        return _iceberg_table(namespace.name, name, f"s3://{_RELAY_BUCKET}/{key}")

    def _in_bucket(self, arn: str, namespace: str, name: str) -> GlueTable:
        found = self._client("s3tables").get_table_metadata_location(
            tableBucketARN=arn, namespace=namespace, name=name
        )
        return _iceberg_table(namespace, name, found.get("metadataLocation", ""))

    def _metadata(self, table: GlueTable) -> dict[str, Any]:
        """https://docs.aws.amazon.com/glue/latest/webapi/API_GetTable.html"""
        location = table.get("Parameters", {}).get("metadata_location", "")
        bucket, _, key = location.partition("://")[2].partition("/")
        if not (bucket and key):
            return {}
        stored = json.load(self._client("s3").get_object(Bucket=bucket, Key=key)["Body"])
        return {
            "FormatVersion": str(stored["format-version"]),
            "TableUuid": stored["table-uuid"],
            "Location": stored["location"],
            "CurrentSchemaId": stored["current-schema-id"],
            "Schemas": [
                {
                    "SchemaId": schema["schema-id"],
                    "Fields": [{k.title(): v for k, v in f.items()} for f in schema["fields"]],
                }
                for schema in stored["schemas"]
            ],
        }


def _iceberg_table(database: str, name: str, pointer: str) -> GlueTable:
    parameters = {"table_type": "ICEBERG", "metadata_location": pointer}
    return {"DatabaseName": database, "Name": name, "Parameters": parameters}
