"""Which columns the rules hide, beyond those that they spell out."""

import pytest

from glueshift.config import parse_config
from glueshift.planning.planner import plan
from glueshift.planning.target import Freshness
from glueshift.planning.tightening import tighten
from glueshift.table_names import TableName
from tests.planning.warehouse import ORDERS, after, built, target

HUDI = dict.fromkeys(
    ["_hoodie_record_key", "_hoodie_partition_path", "_hoodie_file_name", "id", "email"], "string"
)


def shown(existing):
    return existing.views[0].comment.protection.shown


@pytest.mark.parametrize(
    ("rule", "names", "left"),
    [
        ('exclude_columns = ["*mail*"]', "id mail e_mail_2", "id"),
        ('exclude_columns = ["a*b"]', "id a*b axb", "id"),
        ("""exclude_columns = ['"a*b"']""", "id a*b axb", "id axb"),
        ('exclude_columns = ["ssn"]', "id ssn ssn__dbt_alter ssn#1 ssn_ok", "id ssn_ok"),
        ('exclude_columns = ["person.ssn"]', "id person personal", "id personal"),
        ('exclude_columns = ["per*.ssn", "*.pin"]', "id person", "id"),
        ("""exclude_columns = ['"a.b"']""", "a a.b", "a"),
        ('struct_fields = ["person.home.city"]', "id person", "id"),
        ('exclude_columns = ["email"]', " ".join(HUDI), "id"),
        ('columns = ["id", "_hoodie_record_key"]', " ".join(HUDI), "id"),
    ],
)
def test_a_deploy_hides_in_place_what_a_new_copy_leaves_out(rule, names, left):
    columns = dict.fromkeys(names.split(), "string")
    before, wanted = built(target("", columns)), target(rule, columns)
    tightened = after(tighten(ORDERS, before, wanted.policy.restrictions), before)
    assert shown(tightened) == shown(built(wanted)) == left.split()


def test_a_hudi_table_that_the_rules_hide_nothing_of_keeps_its_copy_and_its_keys():
    before, wanted = built(target("", HUDI)), target('exclude_columns = ["ssn"]', HUDI)
    tightened = after(tighten(ORDERS, before, wanted.policy.restrictions), before)
    assert after(plan(wanted, tightened, Freshness()).steps, tightened) == before


def config(*rules, sync=""):
    tables = "".join(f'[[tables]]\nmatch = "sales.{table}"\n{rule}\n' for table, rule in rules)
    return parse_config(f'[sync]\ndatabases = ["sales"]\n{sync}\n{tables}')


def shows(config, table, column):
    return config.policy(TableName("sales", table)).restrictions.shows((column,))


@pytest.mark.parametrize(
    "suffix", ["__dbt_tmp_0b1c-11", "__dbt_backup", "__dbt_tmp093012", "__tmp_" + "2" * 20, "__ha"]
)
def test_a_scratch_table_is_left_out_or_hides_what_its_original_does(suffix):
    rule = ("orders", 'exclude_columns = ["ssn"]')
    assert not config(rule).covers(TableName("sales", f"orders{suffix}"))
    assert not shows(config(rule, sync="exclude_scratch = false"), f"orders{suffix}", "ssn")


@pytest.mark.parametrize("rule", ['exclude_columns = ["ssn"]', 'columns = ["id"]'])
@pytest.mark.parametrize(
    ("ruled", "twin"),
    [
        *(("a", f"a{end}") for end in ("_ro", "_rt", "_" + "0f" * 16, "_backup_", "_tmp")),
        *(("a_ro", "a"), ("a_ro", "a_rt"), ("a", "a_tmp_ro")),
    ],
)
def test_a_twin_stays_in_scope_and_hides_the_same(rule, ruled, twin):
    rules = config((ruled, rule))
    assert rules.covers(TableName("sales", twin))
    assert (shows(rules, twin, "ssn"), shows(rules, twin, "id")) == (False, True)
    assert shows(rules, "a_road", "ssn")


def test_a_twins_own_list_of_columns_stands():
    assert shows(config(("a", 'columns = ["id"]'), ("a_rt", 'columns = ["at"]')), "a_rt", "at")


def test_a_pattern_is_never_a_typo():
    rules = config(("orders", 'exclude_columns = ["*ssn*", "pin"]'))
    assert rules.policy(ORDERS).must_exclude == {"pin"}
