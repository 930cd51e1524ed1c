from datetime import UTC, datetime

import pytest

from glueshift.errors import PermanentError
from glueshift.warehouse import migrations
from glueshift_sandbox.redshift import Refusal
from tests.world import EU_ROWS, ROWS

SCRIPTS = migrations._scripts()


@pytest.fixture(params=range(1, migrations.latest_version()))
def old(world, monkeypatch, request):
    """A deployment at an earlier schema version, with a view, a grant and its audit row."""
    with monkeypatch.context() as patch:
        earlier = {number: SCRIPTS[number] for number in SCRIPTS if number <= request.param}
        patch.setattr(migrations, "_scripts", lambda: earlier)
        world.deploy()
    world.create()
    world.users("ana")
    ((user_id,),) = world.sql("SELECT usesysid FROM pg_user WHERE usename = 'ana'")
    columns = "user_name, user_id, table_name, all_rows, record_type_column, record_type"
    values = f"'ana', {user_id}, 'sales.orders', FALSE, 'region', 'EU'"
    world.sql(f"INSERT INTO glueshift.grants ({columns}) VALUES ({values})")
    world.sql(
        f"INSERT INTO glueshift.audit_log (change_id, changed_at, action, request_id, {columns}) "
        f"VALUES (1, '2026-01-01', 'grant', 'first', {values})"
    )
    world.sql("GRANT ROLE glueshift_reader TO ana")
    assert world.rows("ana") == EU_ROWS
    return world


def test_an_upgrade_keeps_grants_history_and_views(old):
    copies = old.copies()
    old.deploy()
    assert (old.rows("ana"), old.copies()) == (EU_ROWS, copies)
    past = old.ask("audit", as_of=datetime.now(UTC).isoformat(), table="sales.orders")
    assert [reader["record_types"] for reader in past["readers"]] == [["EU"]]

    old.ask("group_add", group="team", users=["ana"])
    old.ask("grant", group="team", table="sales.*", record_types=["US"])
    assert old.rows("ana") == ROWS[:3]
    old.revoke("ana")
    assert old.rows("ana") == [ROWS[1]]
    assert old.ask("audit")["entries"][0]["request_id"] == "first"


def test_a_migration_that_fails_leaves_the_old_version_whole(old):
    def refuse(_, sql):
        if sql.startswith("INSERT") and "schema_version" in sql:
            raise Refusal("XX000", "Disk trouble")

    old.redshift.observers.append(refuse)
    with pytest.raises(PermanentError):
        old.deploy()
    assert old.rows("ana") == EU_ROWS
    old.redshift.observers.remove(refuse)
    old.deploy()
    assert old.sql("SELECT MAX(version) FROM glueshift.schema_version") == [(max(SCRIPTS),)]
