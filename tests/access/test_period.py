"""Who could read what over a period."""

from glueshift import paging
from glueshift.text import iso_time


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
