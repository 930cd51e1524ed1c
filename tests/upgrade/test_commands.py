"""The command and the functions are upgraded apart, so either may be the older."""

import json
from pathlib import Path

import pytest

from glueshift.errors import InvalidInputError
from glueshift_cli.remote import OutdatedError, Remote
from tests.world import BY_REGION, EU_ROWS, ROWS


@pytest.fixture
def deployed(released, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    released.deploy()
    released.create()
    released.users("ana")
    return released


def test_the_released_command_works_against_todays_functions(deployed):
    deployed.upgrade()
    deployed.create("sales.later")
    run = deployed.release.command
    assert [t["state"] for t in json.loads(run("status", "--json"))["tables"]] == ["ready"] * 2

    stricter = Path("stricter.toml")
    stricter.write_text(f'[sync]\ndatabases = ["sales"]\n{BY_REGION}exclude_columns = ["amount"]')
    planned = json.loads(run("plan", "--config", stricter, "--json"))["tables"]
    assert [table["action"] for table in planned] == ["rebuild"] * 2

    run("grant", "ana", "sales.orders", "--record-type", "EU")
    assert deployed.rows("ana") == EU_ROWS
    assert "where region is: EU" in run("explain", "ana", "sales.orders")

    Path("grants.csv").write_text(run("grants", "export").replace("EU", "US"))
    assert json.loads(run("grants", "plan", "grants.csv", "--json"))["added"] == 1
    run("grants", "apply", "grants.csv")
    assert deployed.rows("ana") == ROWS[:3]

    run("revoke", "ana", "sales.orders", "--reason", "Moved")
    assert deployed.rows("ana") == []
    assert run("audit", "--csv").count("Moved") == 2
    assert json.loads(run("doctor", "--json"))["healthy"]


def test_todays_command_needs_no_upgrade_for_what_the_release_could_do(deployed, cli):
    assert "ready" in cli("status").output
    cli("grant", "ana", "sales.orders", "--record-type", "EU")
    assert deployed.rows("ana") == EU_ROWS
    cli("revoke", "ana", "sales.orders")
    assert deployed.rows("ana") == []


def test_todays_plan_asks_for_an_upgrade_and_works_after_it(deployed, cli):
    assert "older than this command" in cli("plan", status=1).output
    deployed.upgrade()
    assert "1 unchanged" in cli("plan").output


def test_what_the_release_does_not_know_asks_for_an_upgrade(deployed):
    remote = Remote("glueshift", deployed.sandbox.session)
    row = {"user": "ana", "table": "sales.orders", "all_rows": True}
    for sign, call in {
        "action 'novel'": lambda: remote.sync({"action": "novel"}),
        "key 'novel'": lambda: remote.permissions({"action": "grant", **row, "novel": 1}),
        "key 'inner'": lambda: remote.change(
            {"action": "apply", "grants": [row | {"inner": 1}]}, ""
        ),
        "lacks 'novel'": lambda: remote.collect("grants", action="list")["novel"],
        "lacks 'inner'": lambda: remote.status()["tables"][0]["inner"],
    }.items():
        with pytest.raises(OutdatedError, match=f"older than this command.*{sign}.*cdk deploy"):
            call()
    assert deployed.ask("list")["grants"] == []
    with pytest.raises(InvalidInputError):  # a wrong value is the user's to correct
        remote.permissions({"action": "grant", **row, "expires_at": "payload: unknown key 'a'"})
