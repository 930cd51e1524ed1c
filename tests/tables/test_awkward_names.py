import json

from glueshift.table_names import TableName
from tests.world import BY_REGION, EU_ROWS

LONG = "n" * 126
AWKWARD = [
    *("order", "select", "a-b", "a_b", "a.b", "a b", "a ", "1st", "#temp", "_temp", "a*", "*"),
    *('say"hi', '"', "o'x", "back\\", "\\'; --", "100%", "%s", "{x}", "$1", "/*", "café", "表"),
    *(LONG + "a", LONG + "b", "é" * 63),
]


def test_awkward_tables_each_get_their_own_view_and_grants(world):
    world.deploy("", 'delete_grace = "0s"')
    world.users("ana")
    tables = [str(TableName("sales", name)) for name in AWKWARD]
    for number, table in enumerate(tables):
        world.create(table, {"id": "bigint"}, [(number,)], settle=False)
        if number % 2:
            world.grant("ana", TableName.parse(table).table.strip(), table=table)
    world.settle()
    statuses = world.statuses()
    assert {table: statuses[table]["reason"] for table in tables} == dict.fromkeys(tables)
    for number, table in enumerate(tables):
        assert world.rows("ana", table) == ([(number,)] if number % 2 else []), table

    copies = world.copies()
    world.sweep(*tables)
    assert {status["state"] for status in world.statuses().values()} == {"ready"}
    assert world.copies() == copies


def test_awkward_databases_each_get_their_own_schemas(world):
    names = ["sales-eu", "sales_eu", "a.b", "q\"'\\%s{x}", "données", LONG + "a", LONG + "b"]
    names += ["d" * 100 + "a", "d" * 100 + "b", "x" * 255]
    world.deploy("", databases='["*"]')
    world.users("bo")
    tables = [str(TableName(name, "t")) for name in names]
    for number, table in enumerate(tables):
        world.create(table, {"id": "bigint"}, [(number,)])
        world.grant("bo", table=table)
    world.sweep(*tables)
    assert [status["reason"] for status in world.statuses().values()] == [None] * len(tables)
    assert [world.rows("bo", table) for table in tables] == [[(n,)] for n in range(len(tables))]


def test_awkward_columns_are_shown_apart_and_can_be_hidden(world):
    names = [*AWKWARD, "oid", "xmin", "ctid", "source", "source_oid", "userName", "É", "sysdate"]
    world.deploy("")
    world.users("bo")
    world.grant("bo")
    row = tuple(range(len(names)))
    world.create(columns=dict.fromkeys(names, "bigint"), rows=[row])
    assert world.status()["reason"] is None
    assert world.rows("bo") == [row]
    assert {'say"hi', "a.b", "username", "source_xmin", LONG + "b"} <= set(world.columns())

    literal = [f'"{name}"' if "*" in name else name for name in names[1:]]  # unquoted, a pattern
    hidden = json.dumps(literal, ensure_ascii=False)
    world.deploy(f'[[tables]]\nmatch = "sales.orders"\nexclude_columns = {hidden}', settle=False)
    world.sweep(settle=False)
    assert world.rows("bo") == [(0, *[None] * (len(names) - 1))]
    world.settle()
    assert world.columns() == ["order"]


def test_an_awkward_column_can_be_the_record_type(world):
    names = ["o'x\\", '%s"{x}', "xmin", "recordtype", LONG + "a"]
    world.deploy(
        "".join(
            f'[[tables]]\nmatch = "sales.t{n}"\nrecord_type_column = {json.dumps(name)}\n'
            f"sort_key = [{json.dumps(name)}]\n"
            for n, name in enumerate(names)
        )
    )
    world.users("ana")
    for number, name in enumerate(names):
        table = f"sales.t{number}"
        world.create(table, {"id": "bigint", name: "string"}, [(1, "o'x\\"), (2, "US")])
        world.grant("ana", "o'x\\", table=table)
        assert world.rows("ana", table) == [(1, "o'x\\")], name


def test_a_source_column_called_recordtype_decides_nothing(orders):
    columns = {"id": "bigint", "region": "string", "RecordType": "string"}
    orders.update(columns=columns, rows=[(1, "EU", "US"), (2, "US", "EU")])
    assert orders.columns() == ["id", "region", "source_recordtype"]
    assert orders.rows("ana") == [(1, "EU", "US")]


def test_stray_spaces_in_a_header_do_not_defeat_an_exclusion(world):
    world.deploy(BY_REGION + 'exclude_columns = ["ssn", "pin "]')
    world.users("ana")
    world.grant("ana", "EU")
    columns = {"id": "bigint", "region": "string", "amount": "bigint", " SSN": "int", "pin": "int"}
    world.create(columns=columns, rows=[(*row, None, None) for row in EU_ROWS])
    assert world.rows("ana") == EU_ROWS
