"""An Iceberg rename keeps a field's values, so rules follow the field and not only its name."""

import pyarrow as pa
import pytest
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.types import StringType

from tests.sources.iceberg import append, storage
from tests.world import PARQUET

SCHEMA = pa.schema(
    [("id", pa.int64()), ("region_id", pa.int64()), ("dept_id", pa.int64()), ("ssn", pa.string())]
)
RULE = (
    '[[tables]]\nmatch = "sales.orders"\nrecord_type_column = "region_id"\n'
    'exclude_columns = ["ssn"]\n'
)


@pytest.fixture
def table(world):
    world.deploy(RULE)
    catalog = GlueCatalog("glue", client=world.glue, warehouse="s3://lake/", **storage(world))
    catalog.create_namespace("sales")
    table = catalog.create_table("sales.orders", SCHEMA)
    append(world, table, [(1, 10, 20, "111"), (2, 20, 10, "222")])
    world.settle()
    world.users("ana")
    world.grant("ana", "10")
    return table


def rename(table, *pairs):
    for old, new in pairs:
        with table.update_schema() as schema:
            schema.rename_column(old, new)


def test_a_hidden_column_stays_hidden_under_a_new_name_until_that_is_accepted(world, table):
    rename(table, ("ssn", "ssn_plain"))
    with table.update_schema() as schema:
        schema.add_column("ssn", StringType())
    append(world, table, [(3, 10, 30, "333", "new")])
    world.settle()
    assert world.rows("ana") == [(1, 10, 20), (3, 10, 30)]
    assert world.status()["state"] == "degraded"
    assert "field_ids = { ssn_plain = 4 }" in world.status()["reason"]

    world.deploy(RULE + "field_ids = { ssn_plain = 4 }")
    assert world.rows("ana") == [(1, 10, 20, "111"), (3, 10, 30, "333")]
    world.deploy(RULE, settle=False)
    assert world.rows("ana") == [(1, 10, 20, None), (3, 10, 30, None)]


def test_a_masked_column_keeps_its_mask_and_its_unmask_under_a_new_name(world, table):
    world.deploy(RULE.replace('exclude_columns = ["ssn"]', 'masks = { ssn = "last4" }'))
    rename(table, ("ssn", "ssn_plain"))
    world.settle()
    assert world.rows("ana", columns="ssn_plain") == [("****",)]
    world.ask("grant", user="ana", table="sales.orders", unmask=["ssn"])
    assert world.rows("ana", columns="ssn_plain") == [("111",)]


def test_another_field_under_the_record_type_columns_name_closes_the_table(world, table):
    rename(table, ("region_id", "x"), ("dept_id", "region_id"), ("x", "dept_id"))
    world.settle()
    assert world.rows("ana") == []
    assert "field_ids = { region_id = 3 }" in world.status()["reason"]

    world.deploy(RULE + "field_ids = { region_id = 3 }")
    assert world.rows("ana", columns="id") == [(2,)]


def test_a_table_that_loses_its_iceberg_markers_keeps_its_last_copy(world, table):
    table.delete("id = 2")
    append(world, table, [(3, 10, 30, "333")])
    world.settle()
    stored = world.glue.get_table(DatabaseName="sales", Name="orders")["Table"]
    files = stored["StorageDescriptor"] | {
        "InputFormat": f"{PARQUET}.MapredParquetInputFormat",
        "SerdeInfo": {"SerializationLibrary": f"{PARQUET}.serde.ParquetHiveSerDe"},
        "Location": f"{table.location()}/data/",
    }
    wiped = {"Name": "orders", "StorageDescriptor": files}
    for definition, state in [
        (wiped, "failed"),
        (wiped, "failed"),
        (wiped | {key: stored[key] for key in ("Parameters", "StorageDescriptor")}, "ready"),
    ]:
        world.glue.update_table(DatabaseName="sales", TableInput=definition)
        world.sweep("sales.orders")
        assert world.rows("ana") == [(1, 10, 20), (3, 10, 30)]
        status = world.status()
        assert status["state"] == state
        assert ("stopped being an Iceberg table" in (status["reason"] or "")) == (state == "failed")
