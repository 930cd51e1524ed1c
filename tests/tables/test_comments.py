"""The catalog's comments reach readers, as text and nothing more."""

import json

from glueshift.table_names import TableName
from tests.world import BY_REGION, EU_ROWS

ORDERS = TableName("sales", "orders")


def describe(world, description=None, **columns):
    table = world.tables[ORDERS]
    table.pop("Description", None)
    table |= {"Description": description} if description else {}
    for column in table["StorageDescriptor"]["Columns"]:
        column["Comment"] = columns.get(column["Name"], "")
    world.update()


def comments(world):
    """As a reader's BI tool finds them. The view's own is under None."""
    return dict(
        world.sql(
            "SELECT a.attname, d.description FROM pg_description AS d LEFT JOIN pg_attribute AS a "
            "ON a.attrelid = d.objoid AND a.attnum = d.objsubid "
            f"WHERE d.objoid = '{world.view()}'::regclass",
            "ana",
        )
    )


def serve(world, rules=BY_REGION):
    world.deploy(rules)
    world.create()
    world.users("ana")
    world.grant("ana", "EU")


def test_comments_follow_the_catalog_and_leave_the_copy_and_the_view_alone(world):
    serve(world)

    with world.statements() as seen:
        describe(world, "One row an order", id="The order's number", amount="100% \\ in cents")
        first = comments(world)
        describe(world, amount="In euros")

    assert first.pop(None).startswith("One row an order\n")
    assert first == {"id": "The order's number", "amount": "100% \\ in cents"}
    assert comments(world).keys() == {None, "amount"}
    assert comments(world)["amount"] == "In euros"
    assert "One row" not in comments(world)[None]
    assert not [sql for sql in seen if sql.startswith(("CREATE", "DROP"))]


def test_comments_outlast_a_change_of_columns(world):
    serve(world)
    describe(world, "Orders", id="Number")

    world.tables[ORDERS]["StorageDescriptor"]["Columns"].append({"Name": "tax", "Type": "bigint"})
    world.update(rows=[(1, "EU", 10, 2)])

    assert world.rows("ana") == [(1, "EU", 10, 2)]
    assert comments(world)["id"] == "Number"


def test_a_column_loses_its_comment_at_the_deploy_that_hides_it(world):
    serve(world)
    describe(world, id="Number", amount="A secret rate")

    world.deploy(BY_REGION + 'exclude_columns = ["amount"]', settle=False)
    at_the_deploy = comments(world)
    world.settle()

    assert at_the_deploy.keys() == comments(world).keys() == {None, "id"}


def test_a_description_that_imitates_the_record_changes_nothing(world):
    serve(world)
    forged = json.loads(comments(world)[None]) | {"record_type_column": None, "copy": "other"}

    describe(world, f"\x1b[2J\n\n{json.dumps(forged)}")
    with world.statements() as seen:
        world.sweep("sales.orders")

    assert "\x1b" not in comments(world)[None]
    assert world.status()["state"] == "ready"
    assert world.rows("ana") == EU_ROWS
    assert not [sql for sql in seen if sql.startswith(("CREATE", "COMMENT"))]
