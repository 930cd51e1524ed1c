-- name: tables_ever
-- Those that had a view by then, each with its number of audit entries, and how many are left.
SELECT table_name, COALESCE(entries, 0), COUNT(*) OVER ()
FROM (
    SELECT DISTINCT table_name
    FROM {history}.view_changes
    CROSS JOIN ({selection}) AS asked
    WHERE changed_at < %s AND table_name >= %s AND {selects_table}
) AS viewed
LEFT JOIN (
    SELECT table_name AS logged_name, COUNT(*) AS entries FROM {control}.audit_log GROUP BY 1
) AS logged ON logged_name = table_name
ORDER BY 1
LIMIT {limit};

-- name: view_changes_of
SELECT table_name, changed_at, status, record_type_column, offered_keys, column_names, masks
FROM {history}.view_changes
WHERE changed_at <= %s AND table_name IN ({tables})
ORDER BY table_name, changed_at, part;

-- name: closures_ever
-- With no table, the stack was deleted.
SELECT table_name, closed_at, reopened_at FROM {history}.deploy_closures
UNION ALL
SELECT CAST('' AS VARCHAR(1100)), closed_at, reopened_at FROM {control}.closures;

-- name: history_of
-- The entries on these scopes, and the memberships of the groups that those name.
SELECT
    change_id, changed_at, request_id, claimed_actor, reason, action, user_name, user_id,
    group_name, table_name, all_rows, record_type_column, record_type, expires_at, origin, combination
FROM ({timed_log}) AS logged
WHERE changed_at <= %s
    AND (user_name = '' OR CAST(%s AS VARCHAR(127)) IN ('', user_name) OR user_id = %s)
    AND (
        table_name IN ({scopes})
        OR table_name = '' AND group_name = ''
        OR table_name = '' AND group_name IN (
            SELECT group_name FROM {control}.audit_log
            WHERE group_name <> '' AND table_name IN ({scopes})
        )
    )
ORDER BY 1, 6, 9, 7, 8, 10, 11, 12, 13;
