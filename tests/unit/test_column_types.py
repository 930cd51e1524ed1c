import pytest
from hypothesis import given
from hypothesis import strategies as st

from glueshift.catalog.types import Collection, Scalar, Struct, Unsupported, parse_type
from glueshift.warehouse.sql import type_name

SCALARS = st.sampled_from(
    [
        ("INT", Scalar("integer")),
        (" string ", Scalar("varchar(16383)")),
        ("decimal(9, 6)", Scalar("decimal(9,6)")),
        ("char(3)", Scalar("char(3)")),
        ("uniontype<int,string>", Unsupported("uniontype<int,string>")),
    ]
)
FIELD_NAMES = st.text("ab_ :,<>()`é", min_size=1, max_size=4)


def struct(fields):
    def spell(name):
        return name if name.isidentifier() else "`" + name.replace("`", "``") + "`"

    text = ", ".join(f"{spell(name)}:{text}" for name, (text, _) in fields)
    return f"struct<{text}>", Struct(tuple((name, kind) for name, (_, kind) in fields))


def containers(inner):
    return (
        inner.map(lambda it: (f"array<{it[0]}>", Collection("array")))
        | inner.map(lambda it: (f"MAP <string,{it[0]}>", Collection("map")))
        | st.lists(st.tuples(FIELD_NAMES, inner), min_size=1, max_size=3).map(struct)
    )


@given(st.recursive(SCALARS, containers, max_leaves=8))
def test_a_type_parses_to_what_it_was_written_from(written):
    text, expected = written
    assert parse_type(text) == expected


@given(st.lists(st.sampled_from([*"<>(),:`9 ;", "struct<", "decimal(", "char(", "int", "a:"])))
def test_any_text_parses_and_never_yields_stray_sql(pieces):
    def check(kind):
        if isinstance(kind, Struct):
            return all(check(field) for _, field in kind.fields)
        if isinstance(kind, Scalar):
            return type_name(kind.redshift) == kind.redshift
        return isinstance(kind, Collection | Unsupported)

    assert check(parse_type("".join(pieces)))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "decimal(39,0)",
        "decimal(2,3)",
        "decimal(38,38)",
        "varchar(0)",
        "struct<a:int",
        "struct<>",
        "int;",
    ],
)
def test_a_malformed_type_is_unsupported(text):
    assert parse_type(text) == Unsupported(text)


def test_nesting_deeper_than_spectrum_reads_ends_as_unsupported():
    kind = parse_type("struct<a:" * 2000 + "int" + ">" * 2000)
    for _ in range(100):
        ((_, kind),) = kind.fields
    assert isinstance(kind, Unsupported)
