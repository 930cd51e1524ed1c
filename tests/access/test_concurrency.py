import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from glueshift_sandbox.redshift import Refusal


@pytest.mark.parametrize("seed", [1, 2])
def test_twenty_changes_at_once_lose_nothing_and_double_nothing(world, seed):
    world.deploy()
    world.create(rows=[(number, f"r{number}", 2**number) for number in range(18)])
    world.users("ana")
    world.grant("ana", *(f"r{number}" for number in range(6)))
    calls = [(world.revoke, number) for number in range(6)]
    calls += [(world.grant, number) for number in [*range(6, 18), 6, 6]]
    chance, start, writes = random.Random(seed), threading.Barrier(len(calls)), []
    chance.shuffle(calls)
    doomed = chance.sample(range(1, 60), 12)

    def abort_some(user, sql):
        if user == "glueshift_permissions" and sql.startswith(("INSERT", "DELETE", "COMMIT")):
            writes.append(sql)
            if len(writes) in doomed:
                raise Refusal("XX000", "1023", "Serializable isolation violation on table - 1")

    def call(change, number):
        start.wait()
        change("ana", f"r{number}")

    world.redshift.observers.append(abort_some)
    with ThreadPoolExecutor(len(calls)) as pool:
        list(pool.map(call, *zip(*calls, strict=True)))

    assert len(writes) > max(doomed)
    assert world.rows("ana", columns="SUM(amount)") == [(sum(2**n for n in range(6, 18)),)]
    assert world.sql("SELECT COUNT(*) FROM glueshift.grants") == [(12,)]
    later = world.ask("audit")["entries"][6:]
    assert [entry["change"] for entry in later] == list(range(2, 20))
    assert {(entry["action"], entry["record_type"]) for entry in later} == {
        (change.__name__, f"r{number}") for change, number in calls
    }


def test_a_revoke_waits_for_neither_a_refresh_nor_an_open_reader(orders):
    """The refresh and the reader both hold their locks until the revoke has returned."""
    (copy,) = orders.copies()
    orders.create("sales.returns")
    orders.grant("ana", "EU", table="sales.returns")
    with orders.redshift.connect("glueshift_sync") as sync, sync.transaction():
        sync.execute(f"REFRESH MATERIALIZED VIEW glueshift_data.{copy}")
        with orders.redshift.connect("ana") as reader, reader.transaction():
            reader.execute("SELECT * FROM secure_sales.returns")
            orders.revoke("ana")
            orders.revoke("ana", table="sales.returns")
            assert orders.rows("ana", "sales.returns") == []
    assert orders.rows("ana") == []
