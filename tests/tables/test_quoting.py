from hypothesis import example, given, settings
from hypothesis import strategies as st

from glueshift.object_names import fit
from glueshift.warehouse.sql import identifier, literal

TRICKY = st.sampled_from([*"'\"\\%{}$;.# \n", "--", "/*", "%s", "$1", "E'", "x" * 60])
ANY = st.characters(codec="utf-8", exclude_characters="\x00")
TEXT = st.lists(TRICKY | ANY, max_size=8).map("".join)


def test_any_name_and_value_come_back_from_the_database_unchanged(world):
    def check(connection, name, value):
        sql = f"SELECT CAST({literal(value)} AS VARCHAR(65535)) AS {identifier(fit(name))}"
        cursor = connection.execute(sql.encode())
        assert cursor.fetchall() == [(value,)]
        assert cursor.description[0].name == fit(name)

    with world.redshift.connect() as connection:

        @settings(max_examples=300)
        @given(TEXT.filter(bool), TEXT)
        @example('"; SELECT 1; --', "\\'; SELECT 1; --")
        def round_trip(name, value):
            check(connection, name, value)

        round_trip()
