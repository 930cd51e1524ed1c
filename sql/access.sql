-- name: lock_mutex
LOCK {control}.mutex;

-- name: users
SELECT CAST(usename AS TEXT), CAST(usesysid AS BIGINT), usesuper FROM pg_user;

-- name: role_holders
SELECT CAST(user_name AS TEXT) FROM svv_user_grants WHERE role_name = %s;

-- name: confer_role
GRANT ROLE {reader} TO {users};

-- name: withdraw_role
REVOKE ROLE {reader} FROM {user};

-- name: grants
-- An empty filter matches everything. A user's grants include those of their groups.
SELECT DISTINCT
    user_name, user_id, group_name, table_name, all_rows, record_type_column, record_type,
    expires_at, origin
FROM {control}.grants
CROSS JOIN (
    SELECT
        CAST(%s AS VARCHAR(127)) AS of_user, CAST(%s AS VARCHAR(127)) AS of_group,
        CAST(%s AS VARCHAR(1100)) AS on_table, CAST(%s AS VARCHAR(1100)) AS on_database,
        CAST(%s AS VARCHAR(1100)) AS in_database
) AS asked
WHERE (of_group = '' OR group_name = of_group)
    AND (
        of_user = '' OR user_name = of_user
        OR group_name IN (SELECT group_name FROM {control}.members WHERE user_name = %s)
    )
    AND (
        on_table = '' OR table_name IN (on_table, on_database)
        OR (in_database <> '' AND STRPOS(table_name, in_database) = 1)
    )
{page};

-- name: grants_page
ORDER BY 3, 1, 2, 4, 5, 6, 7, 8, 9 LIMIT {limit} OFFSET {offset};

-- name: members
SELECT DISTINCT user_name, user_id, group_name FROM {control}.members
WHERE CAST(%s AS VARCHAR(127)) IN ('', user_name) AND CAST(%s AS VARCHAR(127)) IN ('', group_name)
ORDER BY 3, 1, 2;

-- name: group_names
SELECT group_name FROM {control}.members
UNION
SELECT group_name FROM {control}.grants WHERE group_name <> '';

-- name: group_in_history
SELECT 1 FROM {control}.audit_log WHERE group_name = %s LIMIT 1;

-- name: last_change
SELECT COALESCE(MAX(change_id), 0), MAX(changed_at) FROM {control}.audit_log;

-- name: append_audit
INSERT INTO {control}.audit_log (
    change_id, changed_at, request_id, claimed_actor, reason, action, user_name, user_id,
    group_name, table_name, all_rows, record_type_column, record_type, expires_at, origin
) VALUES {rows};

-- name: delete_logged_grants
-- The next four statements replay a change from the audit log, so nothing changes unrecorded.
DELETE FROM {control}.grants
USING {control}.audit_log AS logged
WHERE logged.change_id = %s AND logged.action IN ('grant', 'revoke')
    AND grants.user_name = logged.user_name
    AND grants.user_id = logged.user_id
    AND grants.group_name = logged.group_name
    AND grants.table_name = logged.table_name
    AND grants.all_rows = logged.all_rows
    AND grants.record_type_column = logged.record_type_column
    AND COALESCE(grants.record_type, '') = COALESCE(logged.record_type, '');

-- name: insert_logged_grants
INSERT INTO {control}.grants (
    user_name, user_id, group_name, table_name, all_rows, record_type_column, record_type,
    expires_at, origin
)
SELECT
    user_name, user_id, group_name, table_name, all_rows, record_type_column, record_type,
    expires_at, origin
FROM {control}.audit_log
WHERE change_id = %s AND action = 'grant';

-- name: delete_logged_members
DELETE FROM {control}.members
USING {control}.audit_log AS logged
WHERE logged.change_id = %s AND logged.action = 'group_remove'
    AND members.user_name = logged.user_name
    AND members.user_id = logged.user_id
    AND members.group_name = logged.group_name;

-- name: insert_logged_members
INSERT INTO {control}.members (user_name, user_id, group_name)
SELECT user_name, user_id, group_name
FROM {control}.audit_log
WHERE change_id = %s AND action = 'group_add';

-- name: audit
SELECT
    change_id, changed_at, request_id, claimed_actor, reason, action, user_name, user_id,
    group_name, table_name, all_rows, record_type_column, record_type, expires_at, origin
FROM {control}.audit_log
CROSS JOIN (
    SELECT
        CAST(%s AS VARCHAR(127)) AS of_user, CAST(%s AS VARCHAR(127)) AS of_group,
        CAST(%s AS VARCHAR(1100)) AS on_table, CAST(%s AS VARCHAR(1100)) AS on_database,
        CAST(%s AS VARCHAR(1100)) AS in_database
) AS asked
WHERE change_id >= %s AND changed_at BETWEEN %s AND %s
    AND of_user IN ('', user_name) AND of_group IN ('', group_name)
    AND (
        on_table = '' OR table_name IN (on_table, on_database)
        OR (in_database <> '' AND STRPOS(table_name, in_database) = 1)
    )
ORDER BY 1, 6, 9, 7, 8, 10, 11, 12, 13
LIMIT {limit} OFFSET {offset};

-- name: history_of_access
SELECT
    action, user_name, user_id, group_name, table_name, all_rows, record_type_column, record_type,
    expires_at, origin
FROM {control}.audit_log
WHERE changed_at <= %s AND table_name IN (%s, %s, '')
ORDER BY change_id;

-- name: views_at
SELECT table_name, status, record_type_column, column_names
FROM (
    SELECT
        table_name, status, record_type_column,
        CASE WHEN table_name = %s THEN column_names ELSE '[]' END AS column_names,
        ROW_NUMBER() OVER (PARTITION BY table_name ORDER BY changed_at DESC) AS recency
    FROM {history}.view_changes
    WHERE changed_at <= %s AND CAST(%s AS VARCHAR(1100)) IN ('', table_name)
) AS changes
WHERE recency = 1;

-- name: store_upload
INSERT INTO {control}.uploads (upload_id, part, piece, content, uploaded_at) VALUES {rows};

-- name: read_upload
SELECT DISTINCT part, piece, content FROM {control}.uploads WHERE upload_id = %s ORDER BY 1, 2;

-- name: discard_uploads
DELETE FROM {control}.uploads WHERE upload_id = %s OR uploaded_at < %s;
