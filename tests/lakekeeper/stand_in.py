"""Zitadel's token endpoint, and Lakekeeper's batch check and read-only catalog, on loopback.

The refusals follow Lakekeeper's source, in crates/lakekeeper/src/api/management/v1/check.rs and
crates/authz-openfga/src/authorizer.rs. Rights are a flat set here: nothing is inherited.
"""

import json
import threading

import pyarrow as pa
from jsonschema import Draft202012Validator
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io import load_file_io
from pyiceberg.io.pyarrow import _pyarrow_to_schema_without_ids
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.table import CommitTableResponse, Table
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.table.update import update_table_metadata
from werkzeug import Request, Response
from werkzeug.serving import make_server

from glueshift_sandbox.aws import REGION

WAREHOUSE = "0190a6f2-0000-7000-8000-00000000000a"
ANALYSTS = "0190a6f2-0000-7000-8000-00000000000b"
TOKEN = "header.claims.signature"
SCOPE = "openid urn:zitadel:iam:org:project:id:1:aud"
BATCH_CHECK = "/management/v1/action/batch-check"


def exactly(properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


TEXT, FLAG = {"type": "string"}, {"type": "boolean"}
UUID = {"type": "string", "pattern": "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"}
READ = {"const": {"action": "read_data"}}
BY_NAME = exactly(
    {
        "warehouse-id": UUID,
        "namespace": {"type": "array", "items": TEXT},
        "table": TEXT,
        "action": READ,
    }
)
TABLE = {"oneOf": [BY_NAME, exactly({"warehouse-id": UUID, "table-id": UUID, "action": READ})]}
IDENTITY = {"oneOf": [exactly({"user": TEXT | {"pattern": "~"}}), exactly({"role": UUID})]}
CHECK = exactly({"id": TEXT, "identity": IDENTITY, "operation": exactly({"table": TABLE})})
REQUEST = Draft202012Validator(
    exactly(
        {"checks": {"type": "array", "items": CHECK, "maxItems": 1000}, "error-on-not-found": FLAG}
    )
)
REPLY = Draft202012Validator(
    exactly({"results": {"type": "array", "items": exactly({"id": TEXT, "allowed": FLAG})}})
)


def reply(body, status=200):
    return Response(json.dumps(body), status, content_type="application/json")


def refusal(status, kind):
    """It echoes the token, as a careless gateway might."""
    return reply({"error": {"message": TOKEN, "type": kind, "code": status}}, status)


def table_id(table):
    return str(table.metadata.table_uuid)


class InMemory(NoopCatalog):
    def commit_table(self, table, requirements, updates):
        metadata = update_table_metadata(table.metadata, updates)
        return CommitTableResponse(metadata=metadata, metadata_location=table.metadata_location)


class StandIn:
    def __init__(self, sandbox):
        self.tables = {}
        self.readers = set()  # (user or role id, table)
        self.deleted = {}  # table id -> its name, and who could read it
        self.roles = {ANALYSTS}
        self.uninspectable = set()
        self.allow_all = False
        self.warehouse = WAREHOUSE
        self.spoil = reply  # makes the response from a correct answer
        self.traffic = []  # (request, status, reply) of each batch check, before any spoiling
        self.faults = []
        self._files = {
            "s3.endpoint": sandbox.aws.url,
            "s3.region": REGION,
            "s3.access-key-id": "testing",
            "s3.secret-access-key": "testing",
        }
        self._server = make_server("127.0.0.1", 0, Request.application(self._serve), threaded=True)
        self.url = f"http://127.0.0.1:{self._server.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def create(self, name, columns, rows):
        data = pa.Table.from_pylist([dict(zip(columns, row, strict=True)) for row in rows])
        location = f"s3://lake/{name}"
        schema = _pyarrow_to_schema_without_ids(data.schema)
        metadata = new_table_metadata(
            schema, UNPARTITIONED_PARTITION_SPEC, UNSORTED_SORT_ORDER, location, {}
        )
        io = load_file_io(self._files, location)
        table = Table(("Crm", name), metadata, f"{location}/metadata.json", io, InMemory("lake"))
        table.append(data)
        self.tables[name] = table

    def soft_delete(self, name):
        """The table leaves the catalog, but keeps its name and its rights."""
        rights = {right for right in self.readers if right[1] == name}
        self.readers -= rights
        self.deleted[table_id(self.tables.pop(name))] = (name, rights)

    def _serve(self, request):
        if request.path == "/oauth/v2/token":
            client = request.authorization
            asked = (client.username, client.password, request.form.to_dict())
            if asked != ("sync", "secret", {"grant_type": "client_credentials", "scope": SCOPE}):
                return reply({"error": "invalid_client"}, 400)
            return reply({"access_token": TOKEN, "token_type": "Bearer", "expires_in": 43199})
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return refusal(401, "AuthenticationFailed")
        if (request.method, request.path) == ("POST", BATCH_CHECK):
            asked = request.get_json()
            self.faults += [error.message for error in REQUEST.iter_errors(asked)]
            response = self._check(asked)
            self.traffic.append((asked, response.status_code, response.json))
            if response.status_code != 200:
                return response
            self.faults += [error.message for error in REPLY.iter_errors(response.json)]
            return self.spoil(response.json)
        return self._catalog(request.path, request.args)

    def _catalog(self, path, query):
        if path == "/catalog/v1/config":
            return reply({"defaults": {"prefix": self.warehouse}, "overrides": {}})
        listing = f"/catalog/v1/{self.warehouse}/namespaces/Crm/tables"
        if path == listing:
            return reply(self._page(query))
        if not path.startswith(listing):
            self.faults.append(f"Unexpected call to {path}")
        if not (table := self.tables.get(path.removeprefix(f"{listing}/"))):
            return refusal(404, "NoSuchTableException")
        metadata = json.loads(table.metadata.model_dump_json())
        return reply({"metadata-location": table.metadata_location, "metadata": metadata})

    def _page(self, query):
        """One table a page."""
        start = int(query.get("pageToken") or 0)
        names = list(self.tables)[start : start + 1]
        page = {"identifiers": [{"namespace": ["Crm"], "name": name} for name in names]}
        if query.get("returnUuids") == "true":
            page["table-uuids"] = [table_id(self.tables[name]) for name in names]
        return page | {"next-page-token": str(start + 1) if names else None}

    def _resolve(self, target):
        """A name may match deleted tables too, and the last match wins."""
        known = {table_id(t): (name, self.readers) for name, t in self.tables.items()}
        known |= self.deleted
        if "table-id" in target:
            return known.get(target["table-id"], (None, ()))
        by_name = {("Crm", name): (name, rights) for name, rights in known.values()}
        return by_name.get((*target["namespace"], target["table"]), (None, ()))

    def _check(self, asked):
        results = []
        for check in asked["checks"]:
            ((kind, who),) = check["identity"].items()
            target = check["operation"]["table"]
            name, rights = self._resolve(target)
            found = name is not None and target["warehouse-id"] == WAREHOUSE
            if kind == "role" and who not in self.roles:
                return refusal(404, "RoleNotFound")
            if not found and asked.get("error-on-not-found"):
                return refusal(404, "NoSuchTableException")
            if name in self.uninspectable:
                return refusal(403, "CannotInspectPermissions")
            allowed = found and (self.allow_all or (who, name) in rights)
            results.append({"id": check["id"], "allowed": allowed})
        return reply({"results": results[::-1]})  # only the ids tie answers to checks
