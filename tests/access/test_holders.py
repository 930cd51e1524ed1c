"""Granting to a Redshift role, a Redshift group and everyone."""

import json

import pytest

from tests.world import EU_ROWS, ROWS

US_ROWS = [(2, "US", 20)]


@pytest.fixture
def staff(orders):
    """cy holds the role analysts, and di is in the Redshift group finance."""
    orders.users("cy", "di")
    orders.sql("CREATE ROLE analysts")
    orders.sql("GRANT ROLE analysts TO cy")
    orders.sql("CREATE GROUP finance WITH USER di")
    return orders


def test_each_kind_of_holder_is_granted_listed_exported_and_revoked(staff, cli):
    cli("grant", "--role", "analysts", "sales.orders", "--record-type", "EU")
    cli("grant", "finance", "sales.*", "--db-group", "--all-rows", "--expires", "30d")
    assert (staff.rows("cy"), staff.rows("di")) == (EU_ROWS, ROWS)
    cli("grant", "--everyone", "sales.orders", "--record-type", "US")
    assert staff.rows("ana") == staff.rows("cy") == ROWS[:3]

    for key, flags in {
        "role": ("--role", "analysts"),
        "db_group": ("--db-group", "finance"),
        "everyone": ("--everyone",),
    }.items():
        (grant,) = json.loads(cli("grants", "list", "--json", *flags).stdout)["grants"]
        assert grant[key]
        entries = json.loads(cli("audit", "--json", *flags).stdout)["entries"]
        assert {(entry["action"], entry[key]) for entry in entries} == {
            ("grant", grant[key]),
            ("group_add", grant[key]),
        }
    cli("grants", "export", "-o", "grants.csv")
    said = cli("grants", "apply", "grants.csv", "--prune").output
    assert "0 added, 0 changed, 0 removed, 5 unchanged" in said

    assert "Remains: role analysts on" in cli("revoke", "cy", "sales.orders").output
    cli("revoke", "--role", "analysts", "sales.orders")
    cli("revoke", "--db-group", "finance", "sales.*")
    assert staff.rows("cy") == staff.rows("di") == US_ROWS
    cli("revoke", "sales.orders", "--everyone")
    assert staff.rows("cy") == []

    cli("grants", "apply", "grants.csv")
    assert (staff.rows("cy"), staff.rows("di")) == (ROWS[:3], ROWS)


def test_a_wrong_name_or_flag_points_to_the_right_one(staff, cli):
    for command in ("grant", "revoke"):
        for holder, hint in {
            ("--role", "analyst"): "Did you mean 'analysts'",
            ("--db-group", "Finance"): "Did you mean 'finance'",
            ("--role", "finance"): "use --db-group",
        }.items():
            assert hint in cli(command, *holder, "sales.orders", "--all-rows", status=2).output
    for report in (("audit",), ("grants", "list")):
        said = cli(*report, "--role", "analyst", status=2).output
        assert "no Redshift role 'analyst'. Did you mean 'analysts'" in said
        cli(*report, "--role", "analysts")
    assert "use --role" in cli("revoke", "--group", "analysts", "sales.orders", status=2).output
    assert "use --role" in cli("grant", "--group", "analysts", "sales.orders", "--all-rows").output
    assert [g["group"] for g in staff.ask("list", user="cy")["grants"]] == []


def test_a_grant_to_a_dropped_role_is_exported_and_can_be_revoked(staff, cli):
    cli("grant", "--role", "analysts", "sales.orders", "--record-type", "EU")
    staff.sql("REVOKE ROLE analysts FROM cy")
    staff.sql("DROP ROLE analysts")
    cli("grants", "export", "-o", "grants.csv")
    assert "3 unchanged" in cli("grants", "plan", "grants.csv", "--prune").output

    assert "Revoked: role analysts" in cli("revoke", "--role", "analysts", "sales.orders").output
    assert "Nothing to revoke" in cli("revoke", "--role", "analysts", "sales.orders").output
    assert staff.rows("cy") == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("ana", "s.t", "--everyone", "--all-rows"), "no USER"),
        (("s.t", "--all-rows"), "Give USER and DB.TABLE"),
        (("a", "s.t", "--role", "--group", "--all-rows"), "only one of"),
        (("a", "s.t", "--where", "region="), "--any COLUMN"),
        (("a", "s.t", "--where", "EU"), "COLUMN=VALUE"),
        (("a", "s.t", "--any", "region", "--all-rows"), "go without"),
    ],
)
def test_bad_usage_is_refused_before_any_call(cli, arguments, cause):
    for command in ("grant", "revoke"):
        assert cause in cli(command, *arguments, "--region", "eu-west-1", status=2).output
