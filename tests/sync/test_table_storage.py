import psycopg
import pytest

from tests.world import BY_REGION, EU_ROWS, ORDERS

AS_TABLE = BY_REGION + 'storage = "table"'


def kinds(world):
    return world.sql(
        "SELECT CAST(relkind AS TEXT) FROM pg_class AS c JOIN pg_namespace AS n "
        "ON n.oid = c.relnamespace WHERE nspname = 'glueshift_data'"
    )


def test_storage_can_change_in_both_directions(orders):
    orders.deploy(AS_TABLE)
    assert (kinds(orders), orders.rows("ana")) == ([("r",)], EU_ROWS)
    orders.deploy()
    assert (kinds(orders), orders.rows("ana")) == ([("m",)], EU_ROWS)


def test_a_plain_table_follows_data_columns_failures_and_deletion(orders):
    orders.deploy(AS_TABLE, 'delete_grace = "0s"')
    orders.update(rows=[(8, "US", 80), (9, "EU", 90)])
    assert orders.rows("ana") == [(9, "EU", 90)]

    orders.update(rows=[("bad", "EU", 0)])
    assert (orders.status()["state"], orders.rows("ana")) == ("failed", [(9, "EU", 90)])

    orders.update(columns=ORDERS | {"note": "string"}, rows=[(1, "EU", 10, "x")])
    assert orders.rows("ana") == [(1, "EU", 10, "x")]
    (copy,) = orders.copies()
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        orders.sql(f"SELECT * FROM glueshift_data.{copy}", "bo")

    orders.delete()
    assert orders.copies() == []
