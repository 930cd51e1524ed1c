-- While the stack is deleted nobody can revoke, so no grant counts. The grants themselves stay.
CREATE TABLE {control}.closures (closed_at TIMESTAMP NOT NULL, reopened_at TIMESTAMP);

REVOKE ALL ON {control}.closures FROM PUBLIC;

GRANT SELECT ON {control}.closures TO {permissions};

CREATE OR REPLACE VIEW {control}.my_grants AS
SELECT table_name, all_rows, record_type_column, record_type
FROM {control}.grants
WHERE (
    (user_id = CURRENT_USER_ID AND user_name = CAST(CURRENT_USER AS VARCHAR(127)))
    OR group_name IN (
        SELECT group_name FROM {control}.members
        WHERE user_id = CURRENT_USER_ID AND user_name = CAST(CURRENT_USER AS VARCHAR(127))
    )
) AND (expires_at IS NULL OR expires_at > CAST(GETDATE() AS TIMESTAMPTZ))
AND NOT EXISTS (SELECT 1 FROM {control}.closures WHERE reopened_at IS NULL);
