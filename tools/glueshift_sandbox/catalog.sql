-- The parts of Redshift's catalog that drivers read to list tables and columns. Pages are under
-- https://docs.aws.amazon.com/redshift/latest/dg/

-- The checks in shims.sql are for users' views, and would refuse a column named oid.
SET session_replication_role = replica;

-- Neither pg_class nor information_schema lists external tables
-- (r_CREATE_EXTERNAL_TABLE_usage.html), so their stand-ins are left out, as are the sandbox's own
-- objects. catalog_queries.py points clients at these views.
CREATE VIEW pg_sandbox.pg_class AS
SELECT *, tableoid, 0::smallint AS reldiststyle FROM pg_catalog.pg_class
WHERE relkind <> 'f' AND relnamespace <> 'pg_sandbox'::regnamespace;

CREATE VIEW pg_sandbox.pg_attribute AS
SELECT *, 0::smallint AS attencodingtype, false AS attisdistkey, 0 AS attsortkeyord
FROM pg_catalog.pg_attribute;

CREATE VIEW pg_sandbox.pg_attrdef AS
SELECT *, pg_get_expr(adbin, adrelid) AS adsrc FROM pg_catalog.pg_attrdef;

-- PostgreSQL would list the roles too, which Redshift keeps apart from groups (r_Groups.html).
CREATE VIEW pg_sandbox.pg_group AS
SELECT g.* FROM pg_catalog.pg_group AS g
JOIN pg_roles AS r ON r.oid = g.grosysid AND r.rolconnlimit = 0;

ALTER VIEW information_schema.tables SET SCHEMA pg_sandbox;
ALTER VIEW information_schema.columns SET SCHEMA pg_sandbox;

CREATE VIEW information_schema.tables AS
SELECT * FROM pg_sandbox.tables WHERE table_type <> 'FOREIGN' AND table_schema <> 'pg_sandbox';

CREATE VIEW information_schema.columns AS
SELECT * FROM pg_sandbox.columns
WHERE (table_schema, table_name) IN (SELECT table_schema, table_name FROM information_schema.tables);

-- The sandbox drops ENCODE clauses, so no column is compressed.
CREATE FUNCTION pg_catalog.format_encoding(integer) RETURNS text IMMUTABLE LANGUAGE sql
AS $$ SELECT 'none' $$;

-- r_SVV_TABLES.html
CREATE VIEW pg_catalog.svv_tables AS
SELECT
    t.table_catalog::text, t.table_schema::text, t.table_name::text, t.table_type::text,
    obj_description(c.oid, 'pg_class') AS remarks
FROM information_schema.tables AS t
JOIN pg_namespace AS n ON n.nspname = t.table_schema
JOIN pg_class AS c ON c.relnamespace = n.oid AND c.relname = t.table_name;

-- r_SVV_COLUMNS.html
CREATE VIEW pg_catalog.svv_columns AS
SELECT
    t.table_catalog::text, t.table_schema::text, t.table_name::text, t.column_name::text,
    t.ordinal_position::integer, t.column_default::text, t.is_nullable::text,
    CASE t.domain_name WHEN 'varbyte' THEN 'varbyte' ELSE t.data_type::text END AS data_type,
    t.character_maximum_length::integer, t.numeric_precision::integer,
    t.numeric_precision_radix::integer, t.numeric_scale::integer,
    nullif(t.domain_name::text, 'varbyte') AS domain_name,
    col_description(c.oid, t.ordinal_position::integer) AS remarks
FROM information_schema.columns AS t
JOIN pg_namespace AS n ON n.nspname = t.table_schema
JOIN pg_class AS c ON c.relnamespace = n.oid AND c.relname = t.table_name;

GRANT SELECT ON
    pg_sandbox.pg_group,
    pg_sandbox.pg_class, pg_sandbox.pg_attribute, pg_sandbox.pg_attrdef,
    information_schema.tables, information_schema.columns,
    pg_catalog.svv_tables, pg_catalog.svv_columns
TO PUBLIC;

RESET session_replication_role;
