"""What a user holds under an earlier name would return with that name."""

from datetime import UTC, datetime

import pytest

from tests.world import EU_ROWS, ROWS

KEPT = [{"user": "bo", "table": "sales.orders", "all_rows": True}]


@pytest.mark.parametrize(
    "payload",
    [
        {"action": "revoke", "user": "anna", "table": "sales.orders"},
        {"action": "revoke", "user": "anna", "table": "sales.orders", "record_types": ["EU"]},
        {"action": "revoke", "user": "ana", "table": "sales.orders"},
        {"action": "apply", "grants": KEPT, "prune": True},
    ],
)
def test_a_revoked_grant_does_not_return_with_the_name(orders, payload):
    orders.sql("ALTER USER ana RENAME TO anna")
    assert orders.ask(**payload)["removed"]
    orders.sql("ALTER USER anna RENAME TO ana")
    assert (orders.rows("ana"), orders.rows("bo")) == ([], ROWS)


def test_a_removed_membership_does_not_return_with_the_name(orders):
    orders.ask("group_add", group="team", users=["ana"])
    orders.ask("grant", group="team", table="sales.orders", all_rows=True)
    orders.sql("ALTER USER ana RENAME TO anna")
    reply = orders.ask("group_remove", group="team", users=["anna"])
    orders.sql("ALTER USER anna RENAME TO ana")
    assert orders.rows("ana") == EU_ROWS
    assert not any("was not in" in note for note in reply["notes"])


def test_reports_tell_a_renamed_user_from_a_dropped_one(orders, cli):
    orders.ask("group_add", group="team", users=["ana"])
    then = datetime.now(UTC).isoformat()
    orders.sql("ALTER USER ana RENAME TO anna")
    explained = orders.ask("explain", user="anna", table="sales.orders")
    assert (orders.rows("anna"), explained["record_types"]) == ([], [])
    assert "renamed to 'anna'" in explained["why_empty"][0]
    assert "'ana' was renamed to 'anna'" in orders.grant("anna", "US")["notes"][0]
    assert [g["status"] for g in orders.ask("list", user="anna")["grants"]] == ["dormant", "active"]
    assert "user renamed to anna" in cli("group", "list", "--user", "anna").output
    assert len(orders.ask("audit", user="anna")["entries"]) == 3
    (reader,) = orders.ask("audit", as_of=then, table="sales.orders", user="anna")["readers"]
    assert (reader["user"], reader["dropped"], reader["renamed_to"]) == ("ana", False, "anna")
