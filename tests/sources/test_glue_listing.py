"""What a sweep makes of Glue's listing."""

import json

from glueshift_sandbox.aws import reply
from tests.sources.iceberg import RULE
from tests.world import EU_ROWS, ORDERS


def serve_orders(world, edit):
    """`edit` may change each description of a table, given the operation that asked for it."""

    def imitation(call, forward):
        response = forward()
        if call.operation not in ("GetTable", "GetTables") or response.status_code != 200:
            return response
        body = json.loads(response.get_data())
        for table in body["TableList"] if "TableList" in body else [body["Table"]]:
            edit(call.operation, table)
        return reply(body)

    world.sandbox.aws.imitations.insert(0, imitation)
    world.deploy(RULE)
    world.create()
    world.users("ana")
    world.grant("ana", "EU")


def test_a_listing_without_columns_refreshes_only_a_changed_table(world):
    def edit(operation, table):
        if operation == "GetTables":
            table["StorageDescriptor"]["Columns"] = []

    serve_orders(world, edit)
    with world.statements() as statements:
        world.sweep()
    assert statements == []
    with world.holding_events():
        world.update(columns=ORDERS | {"note": "string"}, rows=[(1, "EU", 10, "new")])
    world.sweep()
    assert world.rows("ana") == [(1, "EU", 10, "new")]


def test_a_sweep_notices_a_default_row_policy_come_and_go(world):
    properties = {}
    serve_orders(world, lambda _, table: table.update(RLSProperties=properties))
    properties["DefaultRLSPolicy"] = "eu_only"
    world.sweep()
    assert world.status()["state"] == "degraded"
    assert "row policy 'eu_only'" in world.status()["reason"]
    assert world.rows("ana") == EU_ROWS
    partial = world.copies()

    properties.clear()
    world.sweep()
    assert world.status()["state"] == "ready"
    assert world.copies() != partial
