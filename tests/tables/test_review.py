"""Under `review = true`, only what the lock file lists is published."""

import pytest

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
