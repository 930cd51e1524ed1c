from tests.world import EU_ROWS, ORDERS, ROWS, glue_columns

PROJECTED = {
    "Parameters": {"projection.enabled": "TRUE"},
    "PartitionKeys": glue_columns({"day": "string"}),
}


def stored(**storage):
    return {"StorageDescriptor": {"Columns": glue_columns(ORDERS), **storage}}


def wide(count):
    return {"columns": {f"c{number}": "int" for number in range(count)}}


UNREADABLE = {
    "view": ({"TableType": "VIRTUAL_VIEW"}, "It is a view"),
    "bare": ({"StorageDescriptor": {}}, "no columns"),
    "empty": ({"columns": {}}, "no columns"),
    "spark": ({"columns": {"col": "array<string>"}}, "only column is Spark's placeholder"),
    "moved": (stored(Location="s3://lake/t-__PLACEHOLDER__"), "location is Spark's placeholder"),
    "nowhere": (stored(), "no location"),
    "jdbc": (stored(Location="shop.public.orders"), "not in S3"),
    "projected": (PROJECTED, "partition projection"),
    "delta": ({"Parameters": {"spark.sql.sources.provider": "DELTA"}}, "without manifests"),
    "hudi": (stored(InputFormat="hudi.HoodieParquetRealtimeInputFormat"), "merge-on-read"),
    "wide": (wide(1591), "a copy can hold 1590"),
    "wider": (wide(1599), "Spectrum reads 1598"),
    "cased": ({"columns": {"userName": "int", "username": "int"}}, "'userName' and 'username'"),
    "nested": ({"columns": {"tags": "map<string,int>"}}, "No column is left"),
    "n" * 128: ({}, "longer than 127 bytes"),
}


def test_each_unreadable_table_gets_its_reason_and_stops_no_other(world):
    world.deploy("")
    world.users("bo")
    world.grant("bo")
    for table, (definition, _) in UNREADABLE.items():
        world.create(f"sales.{table}", rows=None, settle=False, **definition)
    world.create()
    statuses = world.statuses()
    for table, (_, reason) in UNREADABLE.items():
        status = statuses[f"sales.{table}"]
        assert (status["state"], status["view"]) == ("skipped", None), table
        assert reason in status["reason"]
    assert world.rows("bo") == ROWS
    assert len(world.copies()) == 1


def test_a_projected_table_serves_its_registered_partitions_with_a_warning(world):
    world.deploy()
    world.users("ana")
    world.grant("ana", "EU")
    world.create(rows=None, **PROJECTED)
    world.add_partition("mon", ROWS)
    assert world.rows("ana") == [(*row, "mon") for row in EU_ROWS]
    assert world.status()["state"] == "degraded"
    assert "rows may be missing" in world.status()["reason"]


def test_scratch_tables_are_left_alone_unless_asked_for(world):
    scratch = ["a__dbt_tmp", "a__dbt_tmp_1f", "a__ha", "a__bkp", "temp_table_" + "0f" * 16]
    world.deploy("")
    for table in [*scratch, "a__hat", "temp_table_1"]:
        world.create(f"sales.{table}", rows=None, settle=False)
    world.sweep()
    assert sorted(world.statuses()) == ["sales.a__hat", "sales.temp_table_1"]
    world.deploy("", "exclude_scratch = false")
    assert len(world.copies()) == 7
