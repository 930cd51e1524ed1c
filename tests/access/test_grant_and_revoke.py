import psycopg
import pytest

from glueshift.errors import InvalidInputError, PermanentError
from glueshift_sandbox.redshift import Refusal
from tests.world import EU_ROWS, ROWS


def stored(world):
    return [
        world.sql(f"SELECT * FROM glueshift.{table} ORDER BY 1, 2, 3, 4")
        for table in ("grants", "audit_log")
    ]


def test_each_reader_sees_only_what_was_granted(orders):
    orders.users("cy")
    orders.grant("cy", "ASIA")
    assert orders.rows("ana") == EU_ROWS
    assert orders.rows("bo") == ROWS
    assert orders.rows("cy") == []


def test_a_user_who_was_never_granted_anything_is_refused(orders):
    orders.users("cy")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        orders.rows("cy")


def test_a_grant_opens_one_table_and_may_precede_it(orders):
    orders.grant("ana", "US", table="sales.returns")
    orders.create("sales.returns")
    assert orders.rows("ana") == EU_ROWS
    assert orders.rows("ana", "sales.returns") == [(2, "US", 20)]
    assert orders.rows("bo", "sales.returns") == []


def test_repeating_a_change_does_nothing_more(orders):
    before = stored(orders)
    assert orders.grant("ana", "EU", "EU")["added"] == []
    assert orders.revoke("ana", "US")["removed"] == []
    assert stored(orders) == before


def test_grant_revoke_grant_ends_granted(orders):
    orders.revoke("ana", "EU")
    assert orders.rows("ana") == []
    orders.grant("ana", "EU")
    assert orders.rows("ana") == EU_ROWS


def test_a_revoke_lists_what_remains(orders):
    orders.grant("bo", "EU", "US")
    reply = orders.revoke("bo", "US")
    assert [grant["record_type"] for grant in reply["removed"]] == ["US"]
    assert {(g["all_rows"], g["record_type"]) for g in reply["remaining"]} == {
        (True, None),
        (False, "EU"),
    }
    orders.ask("revoke", user="bo", table="sales.orders", all_rows=True)
    assert orders.rows("bo") == EU_ROWS


def test_a_duplicate_row_does_not_double_a_sum(orders):
    orders.sql("INSERT INTO glueshift.grants SELECT * FROM glueshift.grants")
    assert orders.rows("ana", columns="SUM(amount)") == [(40,)]
    orders.revoke("ana")
    assert orders.rows("ana") == []


def test_a_change_and_its_audit_row_commit_together(orders):
    def refuse_audit(_, sql):
        if sql.startswith("INSERT") and "audit_log" in sql:
            raise Refusal("XX000", "Disk trouble")

    before = stored(orders)
    orders.redshift.observers.append(refuse_audit)
    with pytest.raises(PermanentError):
        orders.grant("ana", "US")
    assert stored(orders) == before


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        ({}, "record_types or all_rows"),
        ({"all_rows": False}, "record_types or all_rows"),
        ({"record_types": []}, "record_types"),
        ({"record_types": [""]}, "no blanks"),
        ({"record_types": "US"}, "must be a list"),
        ({"record_types": ["US "]}, "space"),
        ({"record_types": ["é" * 129]}, "256 bytes"),
        ({"record_types": ["US"], "all_rows": True}, "not both"),
        ({"all_rows": "false"}, "true or false"),
        ({"allrows": True}, "Did you mean all_rows"),
        ({"all_rows": True, "user": "anna"}, "Did you mean 'ana'"),
        ({"all_rows": True, "table": "orders"}, "DATABASE.TABLE"),
        ({"all_rows": True, "action": "allow"}, "must be one of"),
        ({"action": "revoke", "record_types": []}, "record_types"),
        ({"action": "revoke", "recordtypes": ["US"]}, "Did you mean record_types"),
    ],
)
def test_a_bad_payload_names_its_fault_and_changes_nothing(orders, payload, cause):
    before = stored(orders)
    with pytest.raises(InvalidInputError, match=cause):
        orders.ask(**{"action": "grant", "user": "ana", "table": "sales.orders"} | payload)
    assert stored(orders) == before
