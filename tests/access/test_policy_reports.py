"""The reports against each user's own query, for combinations, child tables and Redshift roles."""

import csv
import io
import json
import random
from datetime import UTC, datetime
from pathlib import Path

import psycopg
import pytest

ORDERS, LINES, NOTES = "sales.orders", "sales.lines", "sales.notes"
COLUMNS = {
    ORDERS: {"id": "bigint", "region": "string", "unit": "string"},
    LINES: {"id": "bigint", "order_id": "bigint"},
    NOTES: {"id": "bigint", "line_id": "bigint"},
}
ROWS = {
    ORDERS: [(1, "EU", "b2b"), (2, "EU", "shop"), (3, "US", "b2b"), (4, None, "shop")],
    LINES: [(10, 1), (11, 1), (20, 2), (30, 3), (40, 4), (50, 99), (60, None)],
    NOTES: [(100, 10), (200, 20), (300, 30), (500, 50), (600, 99)],
}
BY_BOTH = f'[[tables]]\nmatch = "{ORDERS}"\nrecord_type_columns = ["region", "unit"]\n'
BY_REGION = f'[[tables]]\nmatch = "{ORDERS}"\nrecord_type_column = "region"\n'
EU_B2B = {"where": {"region": ["EU"], "unit": ["b2b"]}}
USERS = ["ana", "bo", "cy"]


def follows(child, parent, on):
    rule = f'{{ table = "{parent}", on = "{on}", parent_column = "id" }}'
    return f'[[tables]]\nmatch = "{child}"\nfollows = {rule}\n'


CHILDREN = follows(LINES, ORDERS, "order_id") + follows(NOTES, LINES, "line_id")


def stock(world, rules):
    world.deploy(rules, 'delete_grace = "0s"')
    world.users(*USERS)
    for table, columns in COLUMNS.items():
        world.create(table, columns, ROWS[table])
    return world


@pytest.fixture
def shop(world):
    return stock(world, BY_BOTH + CHILDREN)


def real(world, user, table):
    try:
        return [id_ for (id_,) in world.rows(user, table, "id")]
    except (psycopg.errors.InsufficientPrivilege, psycopg.errors.UndefinedTable):
        return []


def predicted(sight, table):
    """The ids that a report's claims add up to."""
    claims = {one["table"]: one for one in sight["inherited"]} | {table: sight}
    seen = []
    for name, key in ((ORDERS, None), (LINES, "order_id"), (NOTES, "line_id")):
        claim = claims.get(name, {"all_rows": False, "record_types": [], "combinations": []})
        seen = [
            row["id"]
            for row in (dict(zip(COLUMNS[name], row, strict=True)) for row in ROWS[name])
            if claim["all_rows"]
            or row.get(key) in seen
            or row.get("region") in claim["record_types"]
            or any(
                all(v in (None, row[c]) for c, v in one.items()) for one in claim["combinations"]
            )
        ]
        if name == table:
            break
    return seen


def test_explain_and_the_audit_agree_with_each_users_own_query(shop):
    chance, seen = random.Random(1), []
    for statement in ("CREATE ROLE eu", "CREATE ROLE lead", "GRANT ROLE eu TO ROLE lead"):
        shop.sql(statement)
    shop.sql("GRANT ROLE lead TO bo")
    shop.ask("group_add", group="team", users=["cy"])
    steps = [
        lambda: shop.ask("grant", user="ana", table=ORDERS, **EU_B2B),
        lambda: shop.ask(
            "grant", role="eu", table="sales.*", where={"unit": ["shop"]}, any=["region"]
        ),
        lambda: shop.ask("grant", group="team", table=LINES, all_rows=True),
        lambda: shop.ask("close", table=ORDERS),
        lambda: shop.ask("reopen", table=ORDERS),
        lambda: shop.ask("close", table=LINES),
        lambda: shop.ask("reopen", table=LINES),
        lambda: shop.delete(ORDERS),
        lambda: shop.create(ORDERS, COLUMNS[ORDERS], ROWS[ORDERS]),
        lambda: shop.deploy(BY_REGION + CHILDREN),
        lambda: shop.ask("grant", everyone=True, table=ORDERS, record_types=["US"]),
        lambda: shop.ask("grant", role="eu", table=ORDERS, all_rows=True),
        lambda: (shop.sql("REVOKE ROLE lead FROM bo"), shop.ask("roles_sync")),
    ]
    for step in steps:
        step()
        at = datetime.now(UTC).isoformat()
        for user in USERS:
            for table in (NOTES, chance.choice([ORDERS, LINES])):
                ids = real(shop, user, table)
                explained = shop.ask("explain", user=user, table=table)
                assert predicted(explained, table) == ids, (steps.index(step), explained)
                seen.append((at, table, user, ids))

    assert len({tuple(ids) for *_, ids in seen}) >= 8, "the history should vary what is seen"
    past = {key: shop.ask("audit", as_of=key[0], table=key[1]) for key in {s[:2] for s in seen}}
    for at, table, user, ids in seen:
        sights = [reader for reader in past[at, table]["readers"] if reader["user"] == user]
        assert [id_ for sight in sights for id_ in predicted(sight, table)] == ids


def test_the_reports_on_a_child_say_what_comes_through_its_parent(shop, cli):
    shop.ask("grant", user="ana", table=ORDERS, **EU_B2B)
    shop.grant("bo", table=ORDERS)
    assert cli("explain", "ana", LINES).output.splitlines() == [
        'ana sees the rows of "secure_sales"."lines" that belong to a row of sales.orders '
        "where (region = EU and unit = b2b)",
        "sales.lines follows sales.orders, by order_id = its id.",
        "Columns: id, order_id",
        "Grant through sales.orders: ana on sales.orders, region = EU and unit = b2b",
    ]
    assert shop.ask("explain", user="ana", table=ORDERS)["record_type_columns"] == [
        "region",
        "unit",
    ]
    assert [g["table"] for g in shop.revoke("ana", table=NOTES)["remaining"]] == [ORDERS]
    log = shop.ask("audit", user="ana", table=NOTES)["entries"]
    assert [(entry["user"], entry["table"]) for entry in log] == [("ana", ORDERS)]
    for report in (("grants", "list"), ("audit",)):
        assert (
            f"Not listed: the grants on {LINES}, {ORDERS}" in cli(*report, "--table", NOTES).output
        )
        assert "Not listed" not in cli(*report, "--table", ORDERS).output

    def as_of(table):
        text = cli("audit", "--as-of", datetime.now(UTC).isoformat(), "--table", table, "--csv")
        return list(csv.DictReader(io.StringIO(text.stdout)))

    assert json.loads(as_of(ORDERS)[0]["where"]) == {"region": "EU", "unit": "b2b"}
    _, bo = as_of(LINES)
    assert (bo["all_rows"], bo["through"], bo["through_rows"]) == ("", ORDERS, "all rows")


def test_plan_says_whom_a_parent_lets_in_and_whom_a_new_filter_shuts_out(world, cli):
    stock(world, BY_BOTH)
    world.ask("grant", user="ana", table=ORDERS, **EU_B2B)
    world.grant("bo", "lines", table=LINES)
    world.grant("cy", table="sales.*")

    def plan(rules):
        Path("new.toml").write_text(f'[sync]\ndatabases = ["sales"]\n{rules}')
        reply = json.loads(cli("plan", "--config", "new.toml", "--json").stdout)
        return (
            [(grant["user"], grant["opens"]) for grant in reply["let_in"]],
            [(grant["user"], grant["why"]) for grant in reply["dormant_grants"]],
        )

    assert plan(BY_BOTH + CHILDREN) == (
        [("ana", LINES), ("ana", NOTES)],
        [("bo", "sales.lines would follow sales.orders")],
    )
    assert "and so let in: ana on sales.orders" in cli("plan", "--config", "new.toml").output
    world.deploy(BY_BOTH + CHILDREN)
    assert (real(world, "ana", NOTES), real(world, "bo", LINES)) == ([100], [])
    assert plan(BY_BOTH + CHILDREN) == ([], [])
    assert plan(BY_REGION + CHILDREN) == (
        [],
        [("ana", "the record-type column of sales.orders would be region")],
    )
    assert plan(BY_BOTH + follows(LINES, ORDERS, "order_id")) == (
        [],
        [("ana", "sales.notes would no longer get rows through sales.orders")],
    )


def test_explain_counts_a_nested_reader_role_and_says_where_the_mirror_lags(orders):
    orders.sql("CREATE ROLE staff")
    orders.sql("GRANT ROLE glueshift_reader TO ROLE staff")
    orders.sql("GRANT ROLE staff TO ana")
    orders.sql("REVOKE ROLE glueshift_reader FROM ana")
    assert real(orders, "ana", ORDERS) == [1, 3]
    assert orders.ask("explain", user="ana", table=ORDERS)["record_types"] == ["EU"]

    orders.sql("CREATE ROLE us")
    orders.sql("GRANT ROLE us TO ana")
    orders.ask("grant", role="us", table=ORDERS, record_types=["US"])
    assert orders.ask("explain", user="ana", table=ORDERS)["notes"] == []
    orders.sql("REVOKE ROLE us FROM ana")
    orders.sql("GRANT ROLE us TO bo")
    ana, bo = (orders.ask("explain", user=user, table=ORDERS) for user in ("ana", "bo"))
    assert (real(orders, "ana", ORDERS), ana["record_types"]) == ([1, 2, 3], ["EU", "US"])
    assert "no longer in the Redshift role 'us'" in ana["notes"][0]
    assert "is in the Redshift role 'us'" in bo["notes"][0]


def test_an_expired_membership_gives_nothing_in_any_report(orders):
    orders.users("cy")
    orders.ask("grant", group="team", table=ORDERS, all_rows=True)
    orders.ask("group_add", group="team", users=["cy"], expires_at="2099-01-01")
    explained = orders.ask("explain", user="cy", table=ORDERS)
    assert explained["all_rows"]
    assert explained["notes"] == ["The membership of 'team' expires at 2099-01-01T00:00:00Z."]
    for user, expiring in (("cy", ["team"]), ("ana", [])):
        listed = orders.ask("list", user=user, expiring_within="36600d")["grants"]
        assert [grant["group"] for grant in listed] == expiring

    orders.clock.advance(100 * 366 * 86400)
    assert [grant["status"] for grant in orders.ask("list", user="cy")["grants"]] == ["expired"]
    assert [grant["status"] for grant in orders.ask("list", group="team")["grants"]] == ["active"]
    explained = orders.ask("explain", user="cy", table=ORDERS)
    assert (explained["all_rows"], explained["grants"][0]["status"]) == (False, "expired")
    assert orders.revoke("cy")["remaining"] == []
    for day, readers in (("2098-12-31", ["ana", "bo", "cy"]), ("2099-01-01", ["ana", "bo"])):
        past = orders.ask("audit", as_of=day, table=ORDERS)
        assert [reader["user"] for reader in past["readers"]] == readers
