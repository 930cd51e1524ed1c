import json
from decimal import Decimal
from pathlib import Path

import pytest

from glueshift.catalog.glue_table import parse_table
from glueshift.catalog.types import parse_type
from glueshift.table_names import TableName
from glueshift_sandbox.columns import glue_columns


def definition(file, **storage):
    table = json.loads((Path(__file__).parents[1] / "inputs" / f"{file}.json").read_text())
    table["StorageDescriptor"] |= storage
    return table


def create(world, table, files):
    for key, content in files.items():
        world.s3.put_object(Bucket="lake", Key=key, Body=json.dumps(content))
    world.create(f"sales.{table['Name']}", rows=None, **table)
    return f"sales.{table['Name']}"


@pytest.fixture
def reader(world):
    world.deploy("")
    world.users("bo")
    world.grant("bo", table="sales.*")
    return "bo"


@pytest.mark.parametrize(
    "kind", ["long", "real", "DOUBLE PRECISION", "varchar", "numeric(9, 2)", "numeric(9)"]
)
def test_the_sandbox_reads_a_type_as_the_product_forecasts_it(kind):
    (column,) = glue_columns(("v",), kind)
    assert column.sql_type.lower() == parse_type(kind).redshift


def test_other_spellings_of_a_type_reach_the_reader(world, reader):
    table = definition("type-long")
    others = {"n": "numeric(9,2)", "r": "real", "d": "double precision", "s": "varchar"}
    table["StorageDescriptor"]["Columns"] += [{"Name": n, "Type": t} for n, t in others.items()]
    row = {"id": 1, "v": 2**40, "n": 1.25, "r": 0.5, "d": 0.1, "s": "x" * 300}
    name = create(world, table, {"lake/type_long/1": row})
    assert world.status(name)["reason"] is None
    assert world.rows(reader, name) == [(1, 2**40, Decimal("1.25"), 0.5, 0.1, "x" * 256)]


def test_a_manifest_gives_the_rows_of_the_files_that_it_lists(world, reader):
    def listed(name, *entries):
        table = definition("type-long", Location=f"s3://lake/{name}.json") | {"Name": name}
        files = {f"data/{number}": {"id": number} for number in (1, 2, 3)}
        return create(world, table, files | {f"{name}.json": {"entries": entries}})

    one, two, gone = ({"url": f"s3://lake/data/{key}"} for key in (1, 2, "gone"))
    assert world.rows(reader, listed("some", one, two, two, gone), "id") == [(1,), (2,), (2,)]
    assert world.status(listed("strict", one, gone | {"mandatory": True}))["state"] == "failed"


def test_a_data_file_as_the_location_gets_a_reason(world, reader):
    crawled = definition("crawler-file-location")
    status = world.status(create(world, crawled, {"mixed/people.json": {"id": 1}}))
    assert status["state"] == "skipped"
    assert "a folder of its own" in status["reason"]
    status = world.status(create(world, crawled | {"Name": "by_hand", "Parameters": {}}, {}))
    assert status["state"] == "failed"
    assert "not a valid JSON object" in status["reason"]


@pytest.mark.parametrize("key", ["people.json/", "people", "manifest.json"])
def test_a_crawled_location_that_may_be_a_folder_or_a_manifest_is_tried(key):
    table = definition("crawler-file-location", Location=f"s3://lake/{key}")
    assert parse_table(TableName("sales", "people"), table).unusable is None
