import pytest

from glueshift.config import parse_config
from glueshift.config.side_doors import side_doors
from glueshift.table_names import TableName
from tests.world import BY_REGION

SYNC = '[sync]\ndatabases = ["sales"]\n'
FAMILY = """
[[tables]]
match = "sales.orders"
record_type_column = "region"
{}
[[tables]]
match = "sales.lines"
follows = {{ table = "sales.orders", on = "order_id", parent_column = "id" }}
{}
"""


@pytest.mark.parametrize(
    ("parent", "child", "said"),
    [
        ("", "", None),
        ('masks = { id = "hash" }', "", "sales.orders, which is masked as hash."),
        ('columns = ["region"]', "", "sales.orders, which is excluded."),
        ("", 'exclude_columns = ["*_id"]', "'order_id' of sales.lines is excluded, but"),
        ('masks = { id = "hash" }', 'masks = { order_id = "last4" }', "is masked as last4, but"),
        ('masks = { id = "hash" }', 'masks = { order_id = "hash" }', None),
        ('masks = { id = "null" }', 'exclude_columns = ["order_id"]', None),
        ('exclude_columns = ["region"]', "", "'region' of sales.orders is excluded, but"),
        ('exclude_columns = ["ssn"]', 'masks = { note = "null" }', None),
    ],
)
def test_a_hidden_key_or_filter_column_gets_one_warning(parent, child, said):
    config = parse_config(SYNC + FAMILY.format(parent, child))
    tables = [TableName("sales", "orders"), TableName("sales", "lines")]
    assert [said in warning for warning in side_doors(config)] == ([True] if said else [])
    assert side_doors(config, tables) == side_doors(config)


def test_a_pattern_gets_one_warning_for_all_its_tables():
    config = parse_config(SYNC + BY_REGION + 'masks = { region = "hash" }')
    tables = [TableName(database, name) for database in ("hr", "sales") for name in "abc"]
    (by_rule,), (by_table,) = side_doors(config), side_doors(config, tables)
    assert by_rule.startswith("'region' of sales.* is masked as hash, but it filters")
    assert by_table.startswith("'region' of sales.a and 2 other tables is masked")
