"""Copies on demand, recent rows only, and pauses."""

import datetime as dt

from tests.world import BY_REGION, EU_ROWS, ORDERS

ON_DEMAND = 'copy = "when_granted"'


def test_a_table_has_a_copy_only_while_a_grant_could_open_it(world):
    world.deploy(sync=ON_DEMAND)
    world.users("ana")
    with world.statements() as seen:
        world.create()
    assert (seen, world.status()["state"]) == ([], "skipped")

    world.grant("ana", "EU")
    world.settle()
    assert world.rows("ana") == EU_ROWS

    world.revoke("ana")
    world.sweep("sales.orders", eager=True)
    assert (world.copies(), world.status()["state"]) == ([], "skipped")


def test_keep_moves_its_bound_once_a_month(world):
    this_month = dt.datetime.fromtimestamp(world.clock(), dt.UTC).date().replace(day=1)
    last_month = (this_month - dt.timedelta(1)).replace(day=1)
    days = [last_month - dt.timedelta(1), last_month, this_month]
    world.deploy(BY_REGION + 'keep = { column = "day", months = 1 }', sync='max_age = "90d"')
    world.create(
        columns=ORDERS | {"day": "date"}, rows=[(n, "EU", 0, d) for n, d in enumerate(days)]
    )
    world.users("ana")
    world.grant("ana")
    assert world.rows("ana", columns="id") == [(1,), (2,)]

    next_month = (this_month + dt.timedelta(31)).replace(day=1)
    world.clock.advance(
        dt.datetime.combine(next_month, dt.time(0, 1), dt.UTC).timestamp() - world.clock()
    )
    world.sweep()
    assert world.rows("ana", columns="id") == [(2,)]


def test_a_pause_holds_loads_but_not_a_stricter_rule(world):
    world.deploy()
    world.create()
    world.users("ana")
    world.grant("ana", "EU")
    world.deployment.sync.invoke({"action": "pause", "for": "2h"})

    with world.statements() as seen:
        world.update(rows=[(9, "EU", 90)])
    world.deploy(BY_REGION + 'exclude_columns = ["amount"]')
    assert (seen, world.rows("ana")) == ([], [(1, "EU", None), (3, "EU", None)])

    world.clock.advance(7201)
    world.sweep()
    assert world.rows("ana") == [(9, "EU")]
