"""What a reader gets of a masked column."""

import datetime as dt
import re

from tests.world import BY_REGION

PEOPLE = {
    "id": "bigint",
    "region": "string",
    "email": "varchar(12)",
    "phone": "char(12)",
    "member_no": "varchar(8)",
    "born": "date",
    "pay": "bigint",
}
ROWS = [
    (1, "EU", "a@example.io", "5550001234", "m1", dt.date(1984, 6, 7), 10),
    (2, "EU", "a@b@c.io", "1234567", "m1", dt.date(2001, 12, 31), 20),
    (3, "EU", "nobody", "", "m2", None, 30),
    (4, "EU", None, None, None, None, None),
    (5, "US", "us@x.io", "5550009999", "m3", None, 50),
]
MASKS = 'masks = { email = "email", phone = "last4", member_no = "hash", born = "year", pay = "null" }\n'


def test_each_mask_gives_its_value_and_needs_no_new_copy(world):
    world.deploy()
    world.create(columns=PEOPLE, rows=ROWS)
    world.users("ana")
    world.grant("ana", "EU")

    with world.statements() as seen:
        world.deploy(BY_REGION + MASKS)

    assert not [sql for sql in seen if "MATERIALIZED VIEW" in sql]
    assert world.status()["state"] == "ready"
    assert world.rows("ana", columns="id, email, RTRIM(phone), born, pay") == [
        (1, "***@example.io", "****1234", dt.date(1984, 1, 1), None),
        (2, "***@c.io", "****", dt.date(2001, 1, 1), None),
        (3, "***", "****", None, None),
        (4, None, None, None, None),
    ]
    first, same, other, missing = (row[1] for row in world.rows("ana", columns="id, member_no"))
    assert re.fullmatch("[0-9a-f]{64}", first)
    assert (first == same, first == other, missing) == (True, False, None)
