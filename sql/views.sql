-- name: create_view
CREATE VIEW {view} AS {query};

-- name: replace_view
CREATE OR REPLACE VIEW {view} AS {query};

-- name: rows_by_column
-- Uncorrelated subqueries, never a join: keys are not enforced, and a repeated grant must not
-- double a sum. my_grants alone knows who is asking.
SELECT {columns}
FROM {copy}
WHERE EXISTS (
    SELECT 1 FROM {control}.my_grants
    WHERE table_name IN ({table}, {database}) AND all_rows
) OR recordtype IN (
    SELECT record_type FROM {control}.my_grants
    WHERE table_name IN ({table}, {database}) AND record_type_column = {record_type_column}
);

-- name: rows_by_table_name
-- Every row has the same record type, so a reader with no grant is spared the scan. The dots
-- make trailing spaces count, which Redshift's = ignores.
SELECT {columns}
FROM {copy}
WHERE EXISTS (
    SELECT 1 FROM {control}.my_grants
    WHERE table_name IN ({table}, {database})
        AND (all_rows OR (record_type_column = '' AND record_type || '.' = {record_type} || '.'))
);

-- name: no_rows
SELECT {columns} WHERE 1 = 0;

-- name: drop_view
DROP VIEW {view};

-- name: comment_view
COMMENT ON VIEW {view} IS {comment};

-- name: grant_schema
GRANT USAGE ON SCHEMA {schema} TO ROLE {reader};

-- name: grant_view
GRANT SELECT ON {view} TO ROLE {reader};

-- name: read_switch_mutex
SELECT COUNT(*) FROM {control}.switch_mutex;

-- name: record_view_change
INSERT INTO {history}.view_changes (
    changed_at, table_name, status, record_type_column, column_names, part
)
SELECT
    CAST(%s AS TIMESTAMP), CAST(%s AS VARCHAR(1100)), CAST(%s AS VARCHAR(16)),
    CAST(%s AS VARCHAR(1024)), CAST(%s AS VARCHAR(65535)), CAST(%s AS INTEGER)
FROM (SELECT COUNT(*) AS unused FROM {control}.switch_mutex) AS one_row;
