"""`keep`: only recent rows are copied."""

import datetime as dt

import pytest

from glueshift.config import parse_config
from glueshift.errors import InvalidInputError
from tests.world import BY_REGION, EU_ROWS, ORDERS

KEEP = BY_REGION + 'keep = { column = "Day", months = 1 }\n'


def edge(world):
    """The last moment that is left out, and the first that is kept."""
    today = dt.datetime.fromtimestamp(world.clock(), dt.UTC).date()
    first = (today.replace(day=1) - dt.timedelta(1)).replace(day=1)
    start = dt.datetime.combine(first, dt.time())
    return start - dt.timedelta(seconds=1), start


@pytest.mark.parametrize(
    ("kind", "spell", "more"),
    [
        ("date", dt.datetime.date, 'exclude_columns = ["day"]'),
        ("timestamp", lambda moment: moment, 'storage = "table"'),
        ("string", dt.datetime.isoformat, 'masks = { day = "null" }'),
    ],
)
def test_rows_before_the_bound_and_nulls_are_left_out(world, kind, spell, more):
    days = [*map(spell, edge(world)), None]
    world.deploy(KEEP + more)
    rows = [(number, "EU", 0, day) for number, day in enumerate(days)]
    world.create(columns=ORDERS | {"day": kind}, rows=rows)
    world.users("ana")
    world.grant("ana", "EU")
    assert world.rows("ana", columns="id") == [(1,)]
    assert ("day" in world.columns()) == ("exclude" not in more)


def test_the_column_may_be_a_partition_key_that_names_a_month(world):
    world.deploy(KEEP)
    world.create(rows=None, PartitionKeys=[{"Name": "day", "Type": "string"}], settle=False)
    for number, moment in enumerate(edge(world)):
        world.add_partition(f"{moment:%Y-%m}", [(number, "EU", 0)], settle=False)
    world.settle()
    world.users("ana")
    world.grant("ana", "EU")
    assert world.rows("ana", columns="id") == [(1,)]


def test_a_missing_or_wrongly_typed_column_fails_and_the_last_copy_serves(orders):
    for column, fault in (("day", "the table lacks"), ("amount", "is not a date")):
        orders.deploy(KEEP.replace("Day", column))
        assert (orders.status()["state"], orders.rows("ana")) == ("failed", EU_ROWS)
        assert f"keep names {column!r}, which {fault}" in orders.status()["reason"]


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("keep = 13", "keep"),
        ('keep = { column = "day" }', "months"),
        ("keep = { months = 1 }", "column"),
        ('keep = { column = "", months = 1 }', "column"),
        ('keep = { column = "day", months = -1 }', "months"),
        ('keep = { column = "day", months = 1201 }', "months"),
        ('keep = { column = "day", months = true }', "months"),
        ('keep = { column = "day", months = 1, days = 2 }', "days"),
        ('max_source_size = "200"', "200GB"),
        ('copy = "never"', "when_granted"),
    ],
)
def test_a_bad_value_is_refused_by_name(line, named):
    with pytest.raises(InvalidInputError, match=named):
        parse_config(f'[sync]\ndatabases = ["sales"]\n{BY_REGION}{line}')
