import pytest

from tests.redshift_syntax import faults


@pytest.mark.parametrize(
    "sql",
    [
        'INSERT INTO "t" VALUES (%s) ON CONFLICT DO NOTHING',
        'DELETE FROM "t" RETURNING "a"',
        'CREATE INDEX "i" ON "t" ("a")',
        'REFRESH MATERIALIZED VIEW CONCURRENTLY "m"',
        'LOCK "t" IN SHARE MODE',
        'SELECT "a", "b", "c" FORM "t" WHERE',
    ],
)
def test_the_check_catches_what_redshift_would_refuse(sql):
    assert faults(sql)


def test_a_name_may_look_like_something_refused():
    assert faults("""SELECT "on conflict", 'returning' FROM "t" WHERE "a" = %s""") == []
