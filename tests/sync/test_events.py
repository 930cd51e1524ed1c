import json
from pathlib import Path

import pytest

from glueshift.errors import InvalidInputError
from tests.world import EU_ROWS, ROWS

EVENTS = {
    file.stem: json.loads(file.read_text())
    for file in sorted((Path(__file__).parents[1] / "events").glob("*.json"))
}
ORDERS, RETURNS = "sales_lake.orders", "sales_lake.returns"
DELETES = {"DeleteTable": ORDERS, "BatchDeleteTable": RETURNS, "DeleteDatabase": ORDERS}
CREATES = ("CreateTable", "CreateDatabase")
REFRESHES = sorted(EVENTS.keys() - DELETES.keys() - set(CREATES))


@pytest.fixture
def lake(world):
    world.deploy("", 'delete_grace = "0s"', '["sales_*"]')
    world.users("ana")
    world.grant("ana", table=ORDERS)
    return world


def deliver(world, event):
    world.sandbox.deliver(event)
    world.settle()


@pytest.mark.parametrize("change", CREATES)
def test_a_creation_builds_the_view(lake, change):
    with lake.holding_events():
        lake.create(ORDERS)
    assert lake.statuses() == {}
    deliver(lake, EVENTS[change])
    assert lake.rows("ana", ORDERS) == ROWS


@pytest.mark.parametrize("change", [*REFRESHES, "SomethingNew"])
def test_any_other_change_refreshes_the_same_copy(lake, change):
    lake.create(ORDERS)
    copies = lake.copies()
    lake.write([(9, "EU", 90)], ORDERS)
    event = EVENTS.get(change, EVENTS["UpdateTable"])
    deliver(lake, event | {"detail": event["detail"] | {"typeOfChange": change}})
    assert lake.rows("ana", ORDERS) == [(9, "EU", 90)]
    assert lake.copies() == copies


@pytest.mark.parametrize(("change", "table"), DELETES.items())
def test_a_deletion_drops_the_view_only_if_glue_agrees(lake, change, table):
    lake.create(table)
    deliver(lake, EVENTS[change])
    assert lake.status(table)["state"] == "ready"

    with lake.holding_events():
        if change == "DeleteDatabase":
            lake.glue.delete_database(Name="sales_lake")
        else:
            lake.delete(table)
    deliver(lake, EVENTS[change])
    assert lake.relations("secure_sales_lake") == lake.copies() == []
    assert lake.statuses() == {}


def test_an_event_may_echo_the_callers_letter_case(lake):
    with lake.holding_events():
        lake.create(ORDERS)
    event = EVENTS["CreateTable"]
    deliver(lake, event | {"detail": event["detail"] | {"changedTables": ["Orders"]}})
    assert list(lake.statuses()) == [ORDERS]


def test_other_databases_are_left_alone(lake):
    lake.create("hr.salaries")
    lake.deployment.sync.invoke(EVENTS["CreateTable"] | {"detail": {"databaseName": "hr"}})
    lake.sweep()
    assert lake.statuses() == {}


@pytest.mark.parametrize(
    "event",
    [
        [],
        {},
        {"action": "drop"},
        {"action": "status", "after": "{}"},
        {"detail-type": "x", "detail": {}},
    ],
)
def test_a_payload_that_is_no_event_is_refused(lake, event):
    with pytest.raises(InvalidInputError):
        lake.deployment.sync.invoke(event)


def test_the_record_type_is_the_tables_name_by_default(world):
    world.deploy("")
    world.create()
    world.create("sales.returns")
    world.users("ana")
    world.grant("ana", "orders")
    world.grant("ana", "orders", "EU", table="sales.returns")
    assert world.rows("ana") == ROWS
    assert world.rows("ana", "sales.returns") == []
    for copy in world.copies():
        (kind,) = world.sql(f"SELECT DISTINCT recordtype FROM glueshift_data.{copy}")
        assert copy.startswith(f"sales_{kind[0]}_")


def test_a_deleted_table_can_be_kept(orders):
    orders.deploy(sync='on_delete = "keep"\ndelete_grace = "0s"')
    orders.delete()
    assert orders.status()["state"] == "retained"
    assert orders.rows("ana") == EU_ROWS


def test_what_a_database_event_finds_wrong_reaches_status(lake, glue):
    def problems():
        return lake.deployment.sync.invoke({"action": "status"})["sweep"]["problems"]

    lake.create(ORDERS)
    glue.unlisted = {"orders"}
    for _ in range(2):
        deliver(lake, EVENTS["CreateDatabase"])
    (problem,) = problems()
    assert "left out" in problem
    glue.unlisted = set()
    lake.sweep()
    assert problems() == []
