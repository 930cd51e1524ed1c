import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glueshift.config import parse_config
from glueshift.errors import InvalidInputError
from glueshift.table_names import TableName

SYNC = '[sync]\ndatabases = ["sales"]\n'
RULE = SYNC + '[[tables]]\nmatch = "sales.orders"\n'
PATHS = [("a",), ("b",), ("s",), ("s", "x"), ("s", "y")]
COLUMN = st.sampled_from([".".join(path) for path in PATHS])
COLUMNS = st.lists(COLUMN, min_size=1, max_size=3, unique=True).map(json.dumps)
RULES = st.fixed_dictionaries(
    {"match": st.sampled_from(['"sales.orders"', '"sales.*"', '"*.o*"', '"crm.*"'])},
    optional={
        **dict.fromkeys(("columns", "exclude_columns", "struct_fields", "sort_key"), COLUMNS),
        **dict.fromkeys(("record_type_column", "dist_key"), COLUMN.map(json.dumps)),
        "casts": st.sampled_from(['{ a = "int" }', '{ b = "date", a = "bigint" }']),
        "storage": st.sampled_from(['"table"', '"materialized_view"']),
        "max_age": st.sampled_from(['"1h"', '"60m"', '"2h"']),
    },
)


def policy(rules):
    text = "".join(
        "[[tables]]\n" + "".join(f"{key} = {value}\n" for key, value in rule.items())
        for rule in rules
    )
    return parse_config(SYNC + text).policy(TableName("sales", "orders"))


@given(st.lists(RULES, max_size=4), st.randoms())
def test_the_order_and_repetition_of_rules_never_matter(rules, random):
    shuffled = random.sample(rules * 2, len(rules) * 2)
    assert policy(shuffled) == policy(rules)
    assert policy(shuffled).digest == policy(rules).digest


@given(st.lists(RULES, max_size=3), RULES)
def test_only_struct_fields_can_make_a_further_rule_show_more(rules, further):
    further.pop("struct_fields", None)
    before, after = policy(rules), policy([*rules, further])
    assert set(filter(after.restrictions.shows, PATHS)) <= set(
        filter(before.restrictions.shows, PATHS)
    )


def test_two_spellings_of_one_type_do_not_conflict():
    casts = ['{ a = "INT", b = "numeric(9, 2)" }', '{ a = "integer", b = "decimal(9,2)" }']
    merged = policy([{"match": '"sales.*"', "casts": cast} for cast in casts])
    assert (merged.conflicts, merged.casts) == ((), {"a": "integer", "b": "decimal(9,2)"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "databases is missing"),
        ("[sync", "not valid TOML"),
        ("[sync]\ndatabases = []", "databases is empty"),
        ('[sync]\ndatabases = "sales"', "must be a list"),
        (SYNC + 'max_age = "1 day"', "max_age: '1 day' is not a duration"),
        (SYNC + 'exclude = ["tmp_*"]', "DATABASE.TABLE"),
        (SYNC + '[tables]\nmatch = "a.b"', "double brackets"),
        (SYNC + '[[table]]\nmatch = "a.b"', "Did you mean tables?"),
        (RULE + 'exclude_column = ["ssn"]', "Did you mean exclude_columns?"),
        (RULE + 'exclude_columns = "ssn"', "must be a list"),
        (RULE + "columns = []", "columns is empty"),
        (RULE + 'record_type_column = ""', "record_type_column is blank"),
        (RULE + 'storage = "view"', "one of: materialized_view, table"),
        (RULE + 'sort_key = ["a", "A"]', "names a column twice"),
        (RULE + 'casts = { a = "int", A = "date" }', "names a column twice"),
        (RULE + 'casts = { a.b = "int" }', "Quote a key that holds a dot"),
        (RULE + 'casts = { a = "int) FROM x --" }', "not a type to cast to"),
        (RULE + 'casts = { a = "varchar(65536)" }', "1 to 65535 bytes"),
        (RULE + 'casts = { a = "char(4097)" }', "1 to 4096 bytes"),
        (RULE + 'casts = { a = "decimal(39,0)" }', "precision of 1 to 38"),
        (RULE + 'casts = { a = "decimal(2,3)" }', "scale no larger"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(InvalidInputError, match=re.escape(message)):
        parse_config(text)


def test_the_reference_shows_valid_configurations():
    page = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()
    examples = re.findall(r"(?s)```toml\n(.*?)```", page)
    assert examples
    for example in examples:
        assert not parse_config(example).policy(TableName("sales", "orders")).conflicts
