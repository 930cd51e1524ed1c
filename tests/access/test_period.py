"""Who could read what over a period."""

from datetime import datetime

import pytest

from glueshift import paging
from glueshift.errors import InvalidInputError
from glueshift.text import iso_time
from tests.access.rows_fetched import fill


def period(world, start, **more):
    payload = {"period": [iso_time(start), "2999-01-01"], **more}
    reply = world.ask("audit", **payload)
    rows = reply["access"]
    while reply["next"]:
        reply = world.ask("audit", **payload, after=reply["next"])
        rows += reply["access"]
    return rows


def test_access_that_came_and_went_is_listed_with_how_it_came(orders, monkeypatch):
    start = orders.clock() - 3600
    orders.ask("grant", group="team", table="sales.*", record_types=["US"], reason="US desk")
    orders.ask("group_add", group="team", users=["ana"], reason="Cover", actor="lead")
    orders.ask("group_remove", group="team", users=["ana"])
    orders.ask("close", table="sales.orders")
    orders.ask("reopen", table="sales.orders")
    orders.revoke("bo")
    monkeypatch.setattr(paging, "PAGE_ROWS", 2)

    rows = period(orders, start)

    assert [(r["user"], r["via"], r["all_rows"] or r["record_types"]) for r in rows] == [
        ("ana", "direct", ["EU"]),
        ("ana", "direct; group team", ["EU", "US"]),
        ("ana", "direct", ["EU"]),
        ("ana", "direct", ["EU"]),
        ("bo", "direct", True),
        ("bo", "direct", True),
    ]
    assert (rows[1]["reason"], rows[1]["claimed_actor"]) == ("Cover", "lead")
    assert [change["reason"] for change in rows[1]["changes"]] == [None, "US desk", "Cover"]
    assert rows[0]["until"] == rows[1]["from"]
    assert rows[2]["until"] == rows[4]["until"] != rows[3]["from"]
    assert [r["user"] for r in period(orders, start, user="bo", table="sales.*")] == ["bo", "bo"]


def test_a_date_alone_ends_the_period_with_that_day(orders):
    def until(*period):
        return datetime.fromisoformat(orders.ask("audit", period=list(period))["until"]).ctime()

    assert until("2020-01-01", "2020-03-31") == "Wed Apr  1 00:00:00 2020"
    assert until("2020-03-31", "2020-03-31") == "Wed Apr  1 00:00:00 2020"
    assert until("2020-01-01", "2020-03-31T00:00") == "Tue Mar 31 00:00:00 2020"
    assert len(orders.ask("audit", period=["2020-01-01", "9999-12-31"])["access"]) == 2
    with pytest.raises(InvalidInputError, match="must end after its start"):
        until("2020-03-31", "2020-01-01")


def test_notes_name_a_renamed_user_and_what_a_later_release_logged(orders):
    orders.sql("ALTER USER ana RENAME TO anne")
    orders.ask("close", table="sales.orders")
    fill(orders, "UPDATE glueshift.audit_log SET action = 'suspend' WHERE action = 'close'")
    reply = orders.ask("audit", period=["2020-01-01", "2999-01-01"], user="anne")
    assert [(row["user"], row["renamed_to"]) for row in reply["access"]] == [("ana", "anne")]
    assert "'ana' was renamed to 'anne'" in reply["notes"][0]
    assert "A later release logged 'suspend'" in reply["notes"][-1]


def test_a_reader_who_appears_between_two_pages_doubles_no_row(orders, monkeypatch):
    """As when a grant was still committing while the first page was read."""
    monkeypatch.setattr(paging, "PAGE_ROWS", 1)
    ever = ["2020-01-01", "2999-01-01"]
    first = orders.ask("audit", period=ever)
    orders.sql("CREATE USER abe PASSWORD DISABLE")
    orders.grant("abe", "EU")
    second = orders.ask("audit", period=ever, after=first["next"])
    assert [row["user"] for row in first["access"] + second["access"]] == ["ana", "bo"]
