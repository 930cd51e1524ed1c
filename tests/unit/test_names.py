import pytest
from hypothesis import given
from hypothesis import strategies as st

from glueshift.errors import InvalidInputError
from glueshift.object_names import RECORD_TYPE, CopyName, column_names, fit
from glueshift.table_names import TableName, TablePattern, all_tables_in

PIECES = st.sampled_from([*'aA#_ .*"\t~é', "x" * 125, "oid", "source_", RECORD_TYPE])
ANY = st.characters(codec="utf-8", exclude_characters="\x00")
NAMES = st.lists(PIECES | ANY, min_size=1, max_size=4).map("".join)
GLUE_NAMES = NAMES.map(str.lower).filter(lambda name: len(name.encode()) <= 255)
TABLES = st.builds(TableName, GLUE_NAMES, GLUE_NAMES)


def lookalikes(name):
    return {name, fit(name), name.upper(), f"{name} ", f"#{name}", f"_{name}", f"source_{name}"}


@given(NAMES)
def test_a_fitted_name_is_one_that_redshift_keeps(name):
    fitted = fit(name)
    assert 0 < len(fitted.encode()) <= 127
    assert fitted.isprintable()
    assert fitted == fitted.lower().strip()
    assert not fitted.startswith("#")


@given(NAMES, NAMES)
def test_different_names_stay_different(one, other):
    names = lookalikes(one) | lookalikes(other)
    assert len(set(map(fit, names))) == len(names)


@given(st.lists(NAMES | st.sampled_from(["oid", RECORD_TYPE]), max_size=5))
def test_columns_stay_different_and_none_takes_a_reserved_name(names):
    wanted = sorted({like for name in names for like in lookalikes(name)})
    wanted = sorted({*wanted, *column_names(wanted)})
    chosen = set(column_names(wanted))
    assert len(chosen) == len(wanted)
    assert chosen.isdisjoint({"oid", RECORD_TYPE})


@given(TABLES)
def test_a_table_parses_from_its_own_spelling(name):
    assert TableName.parse(str(name)) == name
    assert not str(name).endswith(" ")
    assert str(name) != all_tables_in(name.database)


@given(TABLES, TABLES)
def test_a_spelling_used_as_a_pattern_matches_only_that_table(name, other):
    pattern = TablePattern.parse(str(name))
    assert pattern.matches(name)
    assert pattern.matches(other) == (other == name)


@given(TABLES, st.integers(1, 99999))
def test_a_copy_name_parses_back(name, generation):
    copy = CopyName(CopyName.stem_of(name), "0123456789ab", generation)
    assert CopyName.parse(str(copy)) == copy
    assert len(str(copy)) <= 63


@pytest.mark.parametrize("text", ["", "a", "a.", ".b", "a. b", 'a."b', "a.*", "a." + "b" * 256])
def test_what_is_not_one_table_is_refused(text):
    with pytest.raises(InvalidInputError):
        TableName.parse(text)
