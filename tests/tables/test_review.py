"""Under `review = true`, only what the lock file lists is published."""

import pytest
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.types import LongType

from tests.sources.iceberg import SCHEMA, append, storage
from tests.tables.test_children import CHILD, LINE_ROWS, LINES, PARENT, lines
from tests.world import EU_ROWS, ORDERS, ROWS

REVIEW = "review = true"
ALL = {"id": "bigint", "region": "varchar(16383)", "amount": "bigint"}


@pytest.fixture
def served(world):
    world.deploy(sync=REVIEW, approved={"sales.orders": ALL})
    world.create()
    world.users("ana")
    world.grant("ana", "EU", table="sales.*")
    return world


def test_a_new_column_and_a_new_table_wait(served):
    assert served.rows("ana") == EU_ROWS

    served.update(columns=ORDERS | {"passport_no": "string"}, rows=[(7, "EU", 70, "P1")])
    served.create("sales.orders_bak", rows=ROWS)

    assert served.rows("ana") == [(7, "EU", 70)]
    assert served.status()["state"] == "degraded"
    assert "'passport_no'" in served.status()["reason"]
    assert served.status("sales.orders_bak")["state"] == "skipped"
    assert served.status("sales.orders_bak")["view"] is None


def test_removing_a_line_binds_at_the_deploy_and_the_column_still_filters(served):
    approved = {"sales.orders": {"id": "bigint", "amount": "bigint"}}

    served.deploy(sync=REVIEW, approved=approved, settle=False)
    assert served.rows("ana") == [(1, None, 10), (3, None, 30)]

    served.settle()
    assert served.rows("ana") == [(1, 10), (3, 30)]


def test_a_retyped_column_waits_unless_it_only_widened(world):
    world.deploy(sync=REVIEW, approved={"sales.orders": ALL | {"id": "integer"}})
    world.users("ana")
    world.grant("ana", "EU")
    world.create(columns=ORDERS | {"id": "int"})

    world.update(columns=ORDERS)
    assert (world.rows("ana"), world.status()["state"]) == (EU_ROWS, "ready")

    world.update(columns=ORDERS | {"amount": "string"}, rows=[(1, "EU", "card 4111")])
    assert (world.rows("ana"), world.status()["state"]) == ([(1, "EU")], "degraded")


def test_removing_a_tables_lines_closes_it_at_the_deploy_until_they_are_back(served):
    served.deploy(sync=REVIEW, approved={}, settle=False)
    assert served.rows("ana") == []
    served.settle()
    assert (served.rows("ana"), served.status()["state"]) == ([], "skipped")
    assert served.status()["waiting_since"]

    served.deploy(sync=REVIEW, approved={"sales.orders": ALL})
    assert (served.rows("ana"), served.status()["waiting_since"]) == (EU_ROWS, None)


def test_an_unapproved_table_costs_no_statement_and_goes_when_it_is_deleted(served):
    with served.statements() as sent:
        served.create("sales.draft")
        since = served.status("sales.draft")["waiting_since"]
        served.clock.advance(2 * 3600)
        served.update("sales.draft", columns=ORDERS | {"note": "string"})
        served.sweep("sales.draft")
    assert sent == []
    assert since
    assert served.status("sales.draft")["waiting_since"] == since

    served.delete("sales.draft")
    assert list(served.statuses()) == ["sales.orders"]


def test_a_waiting_iceberg_field_does_not_get_in_under_an_approved_name(world):
    world.deploy(sync=REVIEW, approved={"sales.orders": ALL})
    catalog = GlueCatalog("glue", client=world.glue, warehouse="s3://lake/", **storage(world))
    catalog.create_namespace("sales")
    table = catalog.create_table("sales.orders", SCHEMA)
    with table.update_schema() as schema:
        schema.add_column("salary", LongType())
    append(world, table, [(1, "EU", 10, 90_000)])
    world.settle()
    world.users("ana")
    world.grant("ana", "EU")
    assert world.rows("ana") == [(1, "EU", 10)]

    with table.update_schema() as schema:
        schema.delete_column("amount")
    with table.update_schema() as schema:
        schema.rename_column("salary", "amount")
    world.settle()

    assert world.rows("ana") == [(1, "EU")]
    assert "field_ids = { amount = 4 }" in world.status()["reason"]
    assert world.status()["waiting_since"]


def test_a_parent_that_waits_opens_no_row_of_its_child(world):
    child = {"sales.lines": LINES}
    world.deploy(PARENT + CHILD, REVIEW, approved=child)
    world.users("ana")
    world.grant("ana", "EU")
    world.create()
    world.create("sales.lines", LINES, LINE_ROWS)
    assert (lines(world), world.status("sales.lines")["state"]) == ([], "degraded")

    world.deploy(PARENT + CHILD, REVIEW, approved=child | {"sales.orders": {"amount": "bigint"}})
    assert lines(world) == [1, 2, 4]

    world.deploy(PARENT + CHILD, REVIEW, approved=child, settle=False)
    assert lines(world) == []
