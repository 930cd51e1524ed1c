import json

import pyarrow as pa
import pytest
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.types import LongType, TimeType, UUIDType

from glueshift_sandbox.aws import refuse
from tests.sources.iceberg import AT_ONCE, RULE, SCHEMA, append, live_through, storage
from tests.world import EU_ROWS, ROWS


@pytest.fixture
def catalog(world):
    world.deploy(RULE, AT_ONCE)
    catalog = GlueCatalog("glue", client=world.glue, warehouse="s3://lake/", **storage(world))
    catalog.create_namespace("sales")
    return catalog


@pytest.fixture
def table(world, catalog):
    world.users("ana")
    world.grant("ana", "EU")
    table = catalog.create_table("sales.orders", SCHEMA)
    append(world, table, ROWS)
    world.settle()
    return table


def test_the_life_of_a_table(world, catalog):
    live_through(
        world,
        "sales.orders",
        lambda: catalog.create_table("sales.orders", SCHEMA),
        lambda: catalog.drop_table("sales.orders"),
        world.settle,
    )


def test_an_unmoved_pointer_costs_no_query(world, table):
    with world.holding_events() as events:
        append(world, table, [(5, "EU", 50)])
    world.sandbox.deliver(*events)
    world.settle()
    with world.statements() as statements:
        world.sandbox.deliver(*events)
        world.settle()
    assert statements == []
    assert world.rows("ana") == [*EU_ROWS, (5, "EU", 50)]


def test_deleted_rows_and_a_dropped_columns_values_go(world, table):
    table.delete("id = 3")
    with table.update_schema() as schema:
        schema.delete_column("amount")
    with table.update_schema() as schema:
        schema.add_column("amount", LongType())
    world.settle()
    assert world.rows("ana") == [(1, "EU", None)]


def test_retiring_the_record_type_column_closes_the_table(world, table):
    with table.update_schema() as schema:
        schema.rename_column("region", "area")
    world.settle()
    assert world.rows("ana") == []
    assert "'region' is missing" in world.status()["reason"]


def test_types_that_glue_calls_string_are_left_out_with_the_remedy(world, table):
    with table.update_schema() as schema:
        schema.add_column("key", UUIDType())
        schema.add_column("opens", TimeType())
    world.settle()
    assert world.rows("ana") == EU_ROWS
    reason = world.status()["reason"]
    assert "'key' (unsupported type 'uuid'), 'opens' (unsupported type 'time')" in reason
    assert "exclude_columns" in reason


def test_a_struct_field_can_be_shown(world, catalog):
    world.deploy(RULE + 'struct_fields = ["ship.city"]')
    ship = pa.struct([("city", pa.string()), ("street", pa.string())])
    table = catalog.create_table("sales.orders", SCHEMA.append(pa.field("ship", ship)))
    append(world, table, [(1, "EU", 10, {"city": "Oslo", "street": "Private"})])
    world.settle()
    world.users("ana")
    world.grant("ana", "EU")
    assert world.rows("ana") == [(1, "EU", 10, "Oslo")]


@pytest.mark.parametrize("glue_tells", [True, False])
def test_format_version_3_names_the_storage_that_reads_it(world, catalog, glue_tells):
    def no_metadata(call, forward):
        hidden = "AttributesToGet" in call.body
        return refuse("AccessDeniedException", "No") if hidden else forward()

    if not glue_tells:
        world.sandbox.aws.imitations.insert(0, no_metadata)
    table = catalog.create_table("sales.orders", SCHEMA)
    append(world, table, ROWS)
    # pyiceberg cannot write version 3, so this relabels what it wrote.
    where = {"Bucket": "lake", "Key": table.metadata_location.removeprefix("s3://lake/")}
    metadata = json.load(world.s3.get_object(**where)["Body"])
    world.s3.put_object(
        **where, Body=json.dumps(metadata | {"format-version": 3, "next-row-id": 0})
    )
    world.settle()
    assert 'storage = "table"' in world.status()["reason"]

    world.deploy(RULE + 'storage = "table"')
    world.users("ana")
    world.grant("ana", "EU")
    assert world.rows("ana") == EU_ROWS
