import pytest
from pyiceberg.catalog import MetastoreCatalog
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.serializers import ToOutputFile
from pyiceberg.table import CommitTableResponse, Table
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.table.update import update_table_metadata

from glueshift.config import parse_config
from glueshift.errors import InvalidInputError
from glueshift_sandbox.aws import refuse
from glueshift_sandbox.events import envelope
from tests.sources.iceberg import AT_ONCE, RULE, SCHEMA, append, live_through, storage
from tests.world import EU_ROWS, ROWS

ARN = "arn:aws:s3tables:us-east-1:123456789012:bucket/tables"
SOURCE = f'[[s3_tables]]\nbucket_arn = "{ARN}"\nnamespaces = ["events"]\n'
ORDERS = "events.orders"


class Bucket(NoopCatalog):
    """Commits as an S3 Tables client does: write the metadata, then move the pointer."""

    def __init__(self, world):
        super().__init__("bucket")
        self.io, self.api = PyArrowFileIO(storage(world)), world.sandbox.client("s3tables")
        self.api.create_table_bucket(name="tables")
        self.api.create_namespace(tableBucketARN=ARN, namespace=["events"])
        self.where = {"tableBucketARN": ARN, "namespace": "events", "name": "orders"}
        self.commits = 0

    def create(self):
        self.api.create_table(**self.where, format="ICEBERG")
        location = self.api.get_table_metadata_location(**self.where)["warehouseLocation"]
        schema = MetastoreCatalog._convert_schema_if_needed(SCHEMA)
        metadata = new_table_metadata(
            schema, UNPARTITIONED_PARTITION_SPEC, UNSORTED_SORT_ORDER, location
        )
        return Table(("events", "orders"), metadata, self._publish(metadata), self.io, self)

    def commit_table(self, table, requirements, updates):
        metadata = update_table_metadata(table.metadata, updates)
        return CommitTableResponse(metadata=metadata, metadata_location=self._publish(metadata))

    def _publish(self, metadata):
        self.commits += 1
        pointer = f"{metadata.location}/metadata/{self.commits}.metadata.json"
        ToOutputFile.table_metadata(metadata, self.io.new_output(pointer), overwrite=True)
        token = self.api.get_table_metadata_location(**self.where)["versionToken"]
        self.api.update_table_metadata_location(
            **self.where, versionToken=token, metadataLocation=pointer
        )
        return pointer


@pytest.fixture
def bucket(world):
    return Bucket(world)


@pytest.fixture
def table(world, bucket):
    world.deploy(f"{RULE}{SOURCE}cloudtrail_events = true", AT_ONCE, "[]")
    world.users("ana")
    world.grant("ana", "EU", table=ORDERS)
    table = bucket.create()
    append(world, table, ROWS)
    world.settle()
    return table


@pytest.mark.parametrize("trail", ["true", "false"])
def test_the_life_of_a_table_by_cloudtrail_or_by_the_sweep(world, bucket, trail):
    world.deploy(f"{RULE}{SOURCE}cloudtrail_events = {trail}", AT_ONCE, "[]")
    notice = world.settle if trail == "true" else world.sweep
    live_through(
        world, ORDERS, bucket.create, lambda: bucket.api.delete_table(**bucket.where), notice
    )
    links = world.sql("SELECT databasename FROM svv_external_schemas")
    assert links == [("glueshift_events",)]


def test_a_rename_moves_the_view_and_not_the_grants(world, bucket, table):
    bucket.api.rename_table(**bucket.where, newName="old_orders")
    world.settle()
    assert list(world.statuses()) == ["events.old_orders"]
    assert world.rows("ana", "events.old_orders") == []


def test_an_event_of_an_unforeseen_shape_still_causes_a_look(world, table):
    with world.holding_events():
        append(world, table, [(5, "EU", 50)])
    detail = {"eventName": "UpdateTableMetadataLocation", "requestParameters": None}
    world.sandbox.deliver(envelope("aws.s3tables", "AWS API Call via CloudTrail", detail))
    world.settle()
    assert world.rows("ana", ORDERS) == [*EU_ROWS, (5, "EU", 50)]


def test_the_sweep_touches_no_object_of_the_bucket(world, table):
    services = set()

    def record(call, forward):
        services.add(call.service)
        return forward()

    world.sandbox.aws.imitations.insert(0, record)
    world.sweep()
    assert services == {"dynamodb", "s3tables"}


def test_a_table_with_no_schema_yet_is_skipped(world, bucket):
    bucket.api.create_table(**bucket.where, format="ICEBERG")
    world.deploy(SOURCE, databases="[]")
    assert "no schema yet" in world.status(ORDERS)["reason"]


@pytest.mark.parametrize(
    ("mode", "named"),
    [("false", "s3tables:GetNamespace"), ("true", "DESCRIBE on the table in Lake Formation")],
)
def test_a_denial_names_the_missing_right_and_drops_nothing(world, table, mode, named):
    def deny(call, forward):
        return refuse("AccessDeniedException", "No") if call.operation == "GetTable" else forward()

    world.sandbox.aws.imitations.insert(0, deny)
    world.deploy(f"{RULE}{SOURCE}lake_formation = {mode}", AT_ONCE, "[]")
    world.sweep(ORDERS)
    assert "glue:GetTable" in world.status(ORDERS)["reason"]
    assert named in world.status(ORDERS)["reason"]
    assert world.rows("ana", ORDERS) == EU_ROWS


def test_a_pattern_takes_neither_the_link_nor_a_glue_database_of_the_same_name(world, table):
    world.deploy(RULE + SOURCE, AT_ONCE, '["*"]')
    world.create("glueshift_events.orders")
    world.create("events.other")
    (problem,) = world.sweep()["problems"]
    assert "The Glue database events is left out" in problem
    assert list(world.statuses()) == [ORDERS]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f'databases = ["events"]\n{SOURCE}', "two sources have a database called events"),
        (f"databases = []\n{SOURCE}{SOURCE}", "database_prefix"),
        (f"databases = []\n{SOURCE.replace('s3tables', 's3')}", "not a table bucket's ARN"),
        (f"databases = []\n{SOURCE.replace('events', 'Ev*')}", "lower-case"),
        ("databases = []", "databases is empty"),
    ],
)
def test_a_doubtful_source_is_refused(text, cause):
    with pytest.raises(InvalidInputError, match=cause):
        parse_config(f"[sync]\n{text}")
