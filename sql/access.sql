-- name: lock_mutex
LOCK {control}.mutex;

-- name: users
SELECT CAST(usename AS TEXT), CAST(usesysid AS BIGINT) FROM pg_user;

-- name: confer_role
GRANT ROLE {reader} TO {user};

-- name: grants_held
SELECT DISTINCT table_name, all_rows, record_type_column, record_type
FROM {control}.grants
WHERE user_name = %s AND user_id = %s AND table_name = %s
ORDER BY record_type;

-- name: insert_grant
INSERT INTO {control}.grants (user_name, user_id, table_name, all_rows, record_type_column, record_type)
VALUES (%s, %s, %s, %s, %s, %s);

-- name: delete_grant
DELETE FROM {control}.grants
WHERE user_name = %s AND table_name = %s AND all_rows = %s AND record_type_column = %s
    AND COALESCE(record_type, '') = %s;

-- name: last_change
SELECT COALESCE(MAX(change_id), 0) FROM {control}.audit_log;

-- name: insert_audit
INSERT INTO {control}.audit_log (
    change_id, changed_at, action, user_name, user_id, table_name, all_rows, record_type_column,
    record_type, request_id
) VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s);
