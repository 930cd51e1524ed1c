from datetime import UTC, datetime

import psycopg
import pytest

from glueshift_sandbox.dialect import refusal

LONG = "n" * 70


def rows(db, sql, *values):
    return db.execute(sql, values or None).fetchall()


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE UNIQUE INDEX i ON t (a)",
        "CREATE SEQUENCE s",
        "CREATE TABLE t (a INT CHECK (a > 0))",
        "CREATE TABLE t (a INT) PARTITION BY RANGE (a)",
        "CREATE TABLE t (a SERIAL)",
        'CREATE TABLE t (a INT, "b" NAME)',
        "CREATE TABLE t (a INT[])",
        'CREATE TABLE t ("OID" INT)',
        'CREATE VIEW v AS SELECT a AS "xmin" FROM t',
        "ALTER TABLE t ADD COLUMN a UUID",
        "ALTER TABLE t ADD COLUMN IF NOT EXISTS a INT",
        "SELECT CAST(a AS JSONB) FROM t",
        "SELECT * FROM (VALUES (1)) AS v",
        "SELECT ARRAY[1]",
        "SELECT pg_catalog.string_agg(a, ',') FROM t",
        "SELECT 1; SELECT pg_sleep(1)",
        "SELECT a IS NOT DISTINCT FROM b FROM t",
        "SELECT substr(a, 1) FROM s.t",
        "SELECT has_table_privilege('t', 'select') FROM pg_class, s.t",
        "INSERT INTO t VALUES (now())",
        "INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING",
        "DELETE FROM t RETURNING a",
        "SELECT * FROM t FOR UPDATE",
        "SELECT DISTINCT ON (a) a FROM t",
        "SELECT COUNT(*) FILTER (WHERE a) FROM t",
        "SELECT * FROM pg_catalog.pg_roles",
        "SAVEPOINT s",
        "LOCK TABLE t IN SHARE MODE",
        "LOCK t NOWAIT",
        "CREATE MATERIALIZED VIEW IF NOT EXISTS m AS SELECT a FROM t",
        "CREATE MATERIALIZED VIEW m AS SELECT a FROM t ORDER BY a",
        "CREATE MATERIALIZED VIEW m AS SELECT a FROM t LIMIT 1",
        "CREATE MATERIALIZED VIEW m AS SELECT a FROM t WITH NO DATA",
        "CREATE MATERIALIZED VIEW m AS SELECT a, 'x' AS b FROM t",
        "REFRESH MATERIALIZED VIEW CONCURRENTLY m",
        "COMMENT ON MATERIALIZED VIEW m IS 'x'",
        "CREATE VIEW s.v WITH (security_barrier) AS SELECT 1",
        "ALTER VIEW v RENAME TO w",
        "DO $$ BEGIN END $$",
        "SET ROLE r",
        "SET lock_timeout = 1",
    ],
)
def test_postgresql_only_sql_is_refused(sql):
    assert refusal(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "INSERT INTO t (a) VALUES (1), (2)",
        "LOCK t",
        "COMMENT ON VIEW v IS 'ON CONFLICT'",
        "SELECT format_type(atttypid, atttypmod), pg_get_userbyid(1) FROM pg_attribute",
        "WITH c AS (SELECT oid FROM pg_class) SELECT has_table_privilege(oid, 'select') FROM c",
        "SELECT c.oid AS oid, now(), EXTRACT(year FROM d) FROM pg_catalog.pg_class AS c",
        "SET statement_timeout TO 5",
        r"SELECT 'it''s \' FOR UPDATE' -- DISTINCT ON",
        "SELECT 1 /* /* nested */ FOR UPDATE */",
        'CREATE TABLE t (name VARCHAR(9), "uuid" INT, json INT, "a"" CHECK (" INT) SORTKEY (name)',
        'CREATE MATERIALIZED VIEW m AS SELECT s."oid" AS "oid_", s."limit" FROM e.t AS s',
        "CREATE VIEW v AS WITH c AS (SELECT 1) SELECT ROW_NUMBER() OVER (ORDER BY 1) FROM c",
        'GRANT SELECT ON "for update" TO ROLE r',
        "ALTER TABLE t ADD COLUMN name VARCHAR(9)",
    ],
)
def test_valid_sql_is_not_refused(sql):
    assert refusal(sql) is None


def test_the_proxy_refuses_what_the_deny_list_does(db):
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="generate_series"):
        db.execute("SELECT generate_series(1, 2)")


def test_table_attributes_and_types_are_accepted(db):
    db.execute(
        "CREATE TABLE t (id BIGINT IDENTITY(0, 2), s VARCHAR(MAX) ENCODE zstd DISTKEY, "
        "b VARBYTE(9), who INT DEFAULT CURRENT_USER_ID) BACKUP NO DISTSTYLE KEY "
        "COMPOUND SORTKEY (id, s)"
    )
    db.execute(r"INSERT INTO t (s) VALUES ('SORTKEY (a) \\ \''), ('SYSDATE')")
    db.execute('CREATE TABLE u DISTKEY ("ID") SORTKEY (s) AS SELECT * FROM "T"')
    assert rows(db, "SELECT id, s, usename FROM u JOIN pg_user ON usesysid = who ORDER BY id") == [
        (0, "SORTKEY (a) \\ '", "admin"),
        (2, "SYSDATE", "admin"),
    ]


def test_getdate_is_whole_seconds_in_the_session_zone(db):
    db.execute("SET timezone TO 'Asia/Tokyo'")
    [(local, system)] = rows(db, "SELECT GETDATE(), SYSDATE")
    assert (local.microsecond, local.tzinfo) == (0, None)
    for moment in (local, system):
        assert round((moment.replace(tzinfo=UTC) - datetime.now(UTC)).total_seconds() / 3600) == 9


def test_user_names_keep_their_case_and_role_grants_are_private(cluster, db):
    for sql in [
        'CREATE USER "Ana" PASSWORD DISABLE NOCREATEUSER',
        'CREATE USER "ana" PASSWORD DISABLE',
        'CREATE ROLE "Reader"',
        "CREATE ROLE auditor",
        'GRANT ROLE "READER" TO "Ana" WITH ADMIN OPTION',
        "GRANT ACCESS SYSTEM TABLE TO ROLE auditor",
    ]:
        db.execute(sql)
    grants = "SELECT user_name, role_name, admin_option FROM svv_user_grants ORDER BY 1, 2"
    with cluster.connect("Ana") as upper:
        upper.execute("GRANT ROLE reader TO ana")
        assert rows(upper, grants) == [("Ana", "reader", True)]
        db.execute('GRANT ROLE auditor TO "Ana"')
        assert ("ana", "reader", False) in rows(upper, grants)
    db.execute('REVOKE ROLE reader FROM ana, "Ana"')
    assert rows(db, grants) == [("Ana", "auditor", False)]


def test_names_that_differ_after_63_bytes_stay_apart(db, driver):
    db.execute(f'CREATE SCHEMA "{LONG}"')
    for end in "ab":
        db.execute(f'CREATE VIEW "{LONG}"."{LONG}{end}" AS SELECT 1 AS {LONG}x, 2 AS {LONG}y')
    cursor = db.execute(f'SELECT * FROM {LONG}."{LONG}b"')
    assert [column.name for column in cursor.description] == [LONG + "x", LONG + "y"]
    listing = (
        "SELECT relname FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace "
        f"WHERE nspname = '{LONG}' AND relname = %s"
    )
    assert rows(db, listing, LONG + "a") == [(LONG + "a",)]
    with driver() as connection:
        assert connection.cursor().execute(listing, [LONG + "b"]).fetchall() == ([LONG + "b"],)
    assert rows(db, f"SELECT has_table_privilege('\"{LONG}\".\"{LONG}a\"', 'select')") == [(True,)]


@pytest.mark.parametrize(
    ("sql", "text"),
    [
        ("CREATE OR REPLACE VIEW v AS SELECT a, b, 1 AS c FROM t", "number of columns"),
        ("CREATE OR REPLACE VIEW v AS SELECT a FROM t", "number of columns"),
        ("CREATE MATERIALIZED VIEW m AS SELECT a FROM v", "cannot use a view"),
        ("DELETE FROM v", "is a view"),
        ("CREATE VIEW w AS SELECT a FROM public.t WITH NO SCHEMA BINDING", "does not imitate"),
    ],
)
def test_views_have_redshifts_limits(db, sql, text):
    db.execute("CREATE TABLE t (a INT, b INT); CREATE VIEW v AS SELECT a, b FROM t")
    db.execute("CREATE OR REPLACE VIEW v AS SELECT a, b FROM t WHERE a > 0")
    with pytest.raises(psycopg.Error, match=text):
        db.execute(sql)


def test_long_comments_are_not_taken_for_names(db):
    db.execute(f"CREATE VIEW {LONG} AS SELECT 1 AS a; COMMENT ON VIEW {LONG} IS '{LONG}'")
    found = (
        "SELECT description FROM pg_class AS c JOIN pg_description ON objoid = c.oid "
        f"WHERE relname = %s AND STRPOS(description, %s) > 0 AND description = '{LONG}'"
    )
    assert rows(db, found, LONG, LONG) == [(LONG,)]
