"""What table buckets and REST catalogs add to the template and to the bundle."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import aws_cdk as cdk
import cfnlint.api
import pytest
from aws_cdk.assertions import Annotations, Match

from glueshift.catalog import needs
from glueshift.config import parse_config
from glueshift_cdk import GlueshiftStack, sources
from glueshift_cdk.bundle import collect_bundle
from tests.infra.test_stack import NETWORK, REDSHIFT, Synthesized, arn, flatten, listed
from tests.infra.test_synth import run_alone

ACCOUNT = "111122223333"
BUCKET = f"arn:aws:s3tables:eu-west-1:{ACCOUNT}:bucket/"
SECRET = f"arn:aws:secretsmanager:eu-west-1:{ACCOUNT}:secret:client-AbCdEf"
OWN = "arn:<AWS::Partition>:{}:<AWS::Region>:" + ACCOUNT + ":"
NO_DATABASES = "[sync]\ndatabases = []\n"
SOURCES = f"""
[[s3_tables]]
bucket_arn = "{BUCKET}direct"
namespaces = ["web"]
database_prefix = "s3_"
cloudtrail_events = true
lake_formation = MODE
[[rest_catalogs]]
endpoint = "glue"
warehouse = "{ACCOUNT}:s3tablescatalog/viaglue"
namespaces = ["ads"]
lake_formation = MODE
[[rest_catalogs]]
endpoint = "s3tables"
warehouse = "{BUCKET}viarest"
namespaces = ["iot"]
lake_formation = MODE
[[rest_catalogs]]
endpoint = "glue"
warehouse = "{ACCOUNT}"
namespaces = ["hr"]
lake_formation = MODE
[[rest_catalogs]]
uri = "https://catalog.example.com:8181/catalog"
namespaces = {{ crm = "crm_federated" }}
token_url = "https://login.example.com:8443/token"
secret_arn = "{SECRET}"
"""
NAMESPACES = {"direct": "web", "viaglue": "ads", "viarest": "iot"}
LINKS = {"direct": "glueshift_s3_web", "viaglue": "glueshift_ads", "viarest": "glueshift_iot"}


@pytest.fixture(scope="module")
def synthesize(tmp_path_factory):
    def synthesize(mode):
        text = SOURCES.replace("MODE", mode) + NO_DATABASES + REDSHIFT + NETWORK
        # Writing the bundle is most of a synthesis, and one of them is enough.
        context = {"aws:cdk:bundling-stacks": []} if mode == "true" else {}
        app = cdk.App(outdir=str(tmp_path_factory.mktemp("sources")), context=context)
        return Synthesized(GlueshiftStack(app, config=parse_config(text)), text)

    return synthesize


@pytest.fixture(scope="module")
def iam_mode(synthesize):
    return synthesize("false")


@pytest.fixture(scope="module")
def governed(synthesize):
    return synthesize("true")


@pytest.fixture(params=["iam_mode", "governed"])
def each(request):
    return request.getfixturevalue(request.param)


def catalogs(*buckets):
    paths = ["", "/s3tablescatalog", *(f"/s3tablescatalog/{bucket}" for bucket in buckets)]
    return {OWN.format("glue") + f"catalog{path}" for path in paths}


def targets(*buckets):
    paths = [f"s3tablescatalog/{bucket}/{NAMESPACES[bucket]}" for bucket in buckets]
    names = [name for path in paths for name in (f"database/{path}", f"table/{path}/*")]
    return catalogs(*buckets) | {OWN.format("glue") + name for name in names}


def databases(*names):
    return arn("glue", "catalog", *(r for n in names for r in (f"database/{n}", f"table/{n}/*")))


def bucket_arns(*names):
    return {(OWN.format("s3tables") + "bucket/" if n == "viaglue" else BUCKET) + n for n in names}


def tables(*names):
    return {f"{bucket}/table/*" for bucket in bucket_arns(*names)}


def source_rights(stack):
    rights = stack.rights("sync").items()
    return {a: on for a, on in rights if not a.startswith(("sqs:", "dynamodb:", "secretsmanager:"))}


SYNC_IN_GLUE = {
    "glue:GetCatalog": catalogs("direct", "viaglue") | arn("glue", "catalog"),
    "glue:GetDatabase": targets("direct"),
    "glue:GetTable": targets("direct", "viaglue") | databases("hr"),
    "glue:GetTables": targets("viaglue") | databases("hr"),
    # A namespace of Glue's own catalog is also read as any Glue database is.
    **{f"glue:Get{what}": databases("hr") for what in ("Databases", "Partitions")},
}
SPECTRUM_IN_GLUE = {
    f"glue:{action}": targets(*NAMESPACES)
    | databases(*LINKS.values(), "hr", "crm_federated", "*/crm")
    | arn("glue", "catalog/*")
    for action in (
        *("GetCatalog", "GetDatabase", "GetDatabases", "GetTable", "GetTables"),
        *("GetPartition", "GetPartitions", "BatchGetPartition"),
    )
}


def test_each_namespace_of_a_bucket_is_linked_before_sync_runs(iam_mode):
    links = iam_mode.all("Glue::Database")
    assert {link["CatalogId"] for link in links.values()} == {"<AWS::AccountId>"}
    assert {
        link["DatabaseInput"]["Name"]: link["DatabaseInput"]["TargetDatabase"]
        for link in links.values()
    } == {
        LINKS[bucket]: {"CatalogId": f"{ACCOUNT}:s3tablescatalog/{bucket}", "DatabaseName": name}
        for bucket, name in NAMESPACES.items()
    }
    for waiting in (iam_mode.function_id("sync"), iam_mode.id("GlueshiftRollout")):
        assert set(links) <= set(iam_mode.resources[waiting]["DependsOn"])


def test_in_iam_mode_sync_holds_what_glue_passes_on(iam_mode):
    assert source_rights(iam_mode) == SYNC_IN_GLUE | {
        "s3tables:GetTableBucket": bucket_arns(*NAMESPACES),
        "s3tables:ListTables": bucket_arns(*NAMESPACES),
        "s3tables:GetNamespace": bucket_arns("direct"),
        "s3tables:GetTable": tables("direct", "viaglue"),
        "s3tables:GetTableMetadataLocation": tables(*NAMESPACES),
        "s3tables:GetTableData": tables("viaglue", "viarest"),
    }


def test_under_lake_formation_sync_holds_only_what_it_calls(governed):
    assert source_rights(governed) == SYNC_IN_GLUE | {
        "s3tables:GetTableBucket": bucket_arns("viarest"),
        "s3tables:ListTables": bucket_arns("direct", "viarest"),
        "s3tables:GetTableMetadataLocation": tables("direct", "viarest"),
        "s3tables:GetTableData": tables("viarest"),
    }


def test_in_iam_mode_spectrum_reads_the_buckets(iam_mode):
    on_bucket = ("GetTableBucket", "GetNamespace", "ListNamespaces", "ListTables")
    on_table = ("GetTable", "GetTableData", "GetTableMetadataLocation")
    assert iam_mode.allowed("spectrum") == SPECTRUM_IN_GLUE | {
        **{f"s3tables:{action}": bucket_arns(*NAMESPACES) for action in on_bucket},
        **{f"s3tables:{action}": tables(*NAMESPACES) for action in on_table},
        "s3tables:ListTableBuckets": {"*"},
        "lakeformation:GetDataAccess": {"*"},  # for the federated catalog
    }


def test_under_lake_formation_spectrum_has_no_right_on_a_bucket(governed):
    assert governed.allowed("spectrum") == SPECTRUM_IN_GLUE | {"lakeformation:GetDataAccess": {"*"}}


def test_rights_on_tables_stop_at_the_configured_namespaces(each):
    conditions = {
        (resource, *statement["Condition"]["StringEquals"]["s3tables:namespace"])
        for policy in each.all("IAM::Policy").values()
        for statement in policy["PolicyDocument"]["Statement"]
        for resource in listed(statement["Resource"])
        if resource.endswith("/table/*")
    }
    reached = ("direct", "viarest") if each.config.sources[0].lake_formation else NAMESPACES
    assert conditions == {(*tables(bucket), NAMESPACES[bucket]) for bucket in reached}


def test_a_denial_names_exactly_the_actions_that_the_policy_gives(each):
    for source in each.config.sources:
        denials = " ".join(needs.denial(source, op) for op in needs.NEEDS[source.api])
        given = {f"{r.service}:{a}" for r in sources.read_metadata([source]) for a in r.actions}
        named = set(re.findall(r"\b(?:glue|s3tables):\w+", denials))
        assert named == given - {"secretsmanager:GetSecretValue"}
        assert named <= set(each.rights("sync"))


def test_only_sync_may_read_the_oauth_secret(iam_mode):
    policies = iam_mode.all("IAM::Policy").values()
    readers = [policy["Roles"] for policy in policies if SECRET in json.dumps(policy)]
    assert readers == [[iam_mode.function("sync")["Role"]]]
    assert SECRET in iam_mode.rights("sync")["secretsmanager:GetSecretValue"]


def test_synthesis_warns_of_each_bucket_whose_rows_sync_can_read(iam_mode, governed):
    def warned(synthesized):
        warnings = Annotations.from_stack(synthesized.stack).find_warning("*", Match.any_value())
        text = " ".join(str(flatten(warning.entry.data)) for warning in warnings)
        return sorted(re.findall(r"read the data in \S+/(\w+)", text))

    assert warned(iam_mode) == ["viaglue", "viarest"]
    assert warned(governed) == ["viarest"]


def test_cloudtrail_s_calls_wake_sync(iam_mode):
    rule = iam_mode.one("Events::Rule", Name="glueshift-s3tables")
    assert rule["EventPattern"]["source"] == ["aws.s3tables"]
    assert "UpdateTableMetadataLocation" in rule["EventPattern"]["detail"]["eventName"]
    assert [target["Arn"] for target in rule["Targets"]] == [f"<{iam_mode.function_id('sync')}>"]


def test_the_functions_can_reach_every_source(iam_mode):
    group = iam_mode.one("::SecurityGroup", GroupDescription="Functions of glueshift")
    assert [rule["ToPort"] for rule in group["SecurityGroupEgress"]] == [443, 5440, 8181, 8443]
    services = [endpoint["ServiceName"] for endpoint in iam_mode.all("::VPCEndpoint").values()]
    assert "com.amazonaws.eu-west-1.s3tables" in services


def test_cdk_nag_and_cfn_lint_find_nothing(each):
    assert each.findings == []
    settings = cfnlint.api.ManualArgs(regions=["eu-west-1"], ignore_checks=["W3005"])
    assert cfnlint.api.lint(json.dumps(each.template), config=settings) == []


@pytest.fixture(scope="module")
def bundle(iam_mode):
    (folder,) = Path(iam_mode.stack.node.root.outdir).glob("asset.*")
    return folder


def test_the_bundle_has_no_pyiceberg(tmp_path):
    text = f'[[s3_tables]]\nbucket_arn = "{BUCKET}direct"\nnamespaces = ["web"]\n'
    text += NO_DATABASES + REDSHIFT + NETWORK
    app = cdk.App(outdir=str(tmp_path), context={"aws:cdk:bundling-stacks": []})
    stack = Synthesized(GlueshiftStack(app, config=parse_config(text)), text)
    plain = collect_bundle(text)
    assert stack.one("GlueshiftRollout")["Revision"] == plain.digest
    assert {"pyiceberg", "pydantic", "requests"}.isdisjoint(path.parts[0] for path in plain.files)
    assert "lakeformation:GetDataAccess" not in stack.allowed("spectrum")


def test_a_rest_catalog_adds_no_native_code_to_the_bundle(bundle):
    assert list(bundle.rglob("*.so")) == []
    assert sum(path.stat().st_size for path in bundle.rglob("*")) < 40 * 2**20


class OneTable(BaseHTTPRequestHandler):
    def do_GET(self):
        field = {"id": 1, "name": "visitor", "type": "uuid", "required": False}
        metadata = {
            "format-version": 2,
            "table-uuid": "9c12d441-03fe-4693-9a96-a0705ddf69c1",
            "location": "s3://lake/visits",
            "last-updated-ms": 1,
            "last-column-id": 1,
            "schemas": [{"type": "struct", "schema-id": 0, "fields": [field]}],
            "partition-specs": [{"spec-id": 0, "fields": []}],
        }
        replies = {
            "/v1/config": {"defaults": {}, "overrides": {}},
            "/v1/namespaces/crm/tables/visits": {"metadata": metadata},
        }
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(replies[self.path.partition("?")[0]]).encode())


def test_the_bundle_alone_loads_a_table_from_a_rest_catalog(bundle):
    with HTTPServer(("127.0.0.1", 0), OneTable) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        uri = f"http://127.0.0.1:{server.server_port}"
        text = f'[[rest_catalogs]]\nuri = "{uri}"\nnamespaces = {{ crm = "crm_federated" }}'
        text += f"\n{NO_DATABASES}"
        code = f"""
import boto3
from glueshift.catalog.rest_client import RestClient
from glueshift.config import parse_config
client = RestClient(parse_config({text!r}).sources[0], boto3.Session())
(field,) = client.load("crm", "visits")["metadata"]["schemas"][0]["fields"]
print(field["name"], field["type"])
"""
        try:
            assert run_alone(bundle, code) == "visitor uuid"
        finally:
            server.shutdown()


def test_a_limit_on_size_opens_metadata_files_and_only_the_namespaces_it_covers(tmp_path):
    text = (
        f'[[s3_tables]]\nbucket_arn = "{BUCKET}direct"\nnamespaces = ["web", "pay"]\n'
        '[[tables]]\nmatch = "web.*"\nmax_source_size = "1TB"\n'
        '[lake]\nlocations = ["s3://lake/sales/"]\n'
        f'[sync]\ndatabases = ["sales"]\n{REDSHIFT}{NETWORK}'
    )
    app = cdk.App(outdir=str(tmp_path), context={"aws:cdk:bundling-stacks": []})
    made = Synthesized(GlueshiftStack(app, config=parse_config(text)), text)
    files = {"arn:<AWS::Partition>:s3:::lake/sales/*.metadata.json"}
    assert (made.rights("sync")["s3:GetObject"], made.findings) == (files, [])
    assert [
        statement["Condition"]
        for policy in made.all("IAM::Policy").values()
        for statement in policy["PolicyDocument"]["Statement"]
        if statement["Action"] == needs.DATA_ACTION
    ] == [{"StringEquals": {"s3tables:namespace": ["web"]}}]
    Annotations.from_stack(made.stack).has_warning("*", Match.string_like_regexp("max_source_size"))
