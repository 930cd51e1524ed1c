-- Closed by `glueshift close`. The audit log says when, and by whom.
CREATE TABLE {control}.table_closures (table_name VARCHAR(1100) NOT NULL) DISTSTYLE ALL;

-- Closed by a deploy, until the view can be made to obey the deployed rules.
CREATE TABLE {history}.deploy_closures (
    table_name VARCHAR(1100) NOT NULL,
    closed_at TIMESTAMP NOT NULL,
    reopened_at TIMESTAMP
) DISTSTYLE ALL;

CREATE VIEW {control}.closed_tables AS
SELECT table_name, FALSE AS by_deploy FROM {control}.table_closures
UNION ALL
SELECT table_name, TRUE AS by_deploy FROM {history}.deploy_closures WHERE reopened_at IS NULL;

-- Every change to a view reads this, so a deploy that locks it has seen the last of the old rules.
CREATE TABLE {control}.switch_mutex (unused BOOLEAN);

-- The time just before a change's COMMIT and, if it ends any access, the time just after. Its
-- audit entries cannot hold these, since a large change takes seconds to write them.
CREATE TABLE {control}.commit_times (change_id BIGINT NOT NULL, noted_at TIMESTAMP NOT NULL)
SORTKEY (change_id);

-- A list of columns too long for one row goes on in further rows of the same time.
ALTER TABLE {history}.view_changes ADD COLUMN part INTEGER DEFAULT 0 NOT NULL;

-- The keys that the view offers to child tables, as a JSON object.
ALTER TABLE {history}.view_changes ADD COLUMN offered_keys VARCHAR(8192) DEFAULT '{{}}' NOT NULL;

-- The masks on the columns of that row's part, as a JSON object.
ALTER TABLE {history}.view_changes ADD COLUMN masks VARCHAR(65535) DEFAULT '{{}}' NOT NULL;

-- The secret behind the mask `hash`. Set-up writes it once, and views read it as their owner.
CREATE TABLE {control}.hash_key (secret VARCHAR(64) NOT NULL) DISTSTYLE ALL;

-- A grant on several filter columns has their values here, as a JSON list, and their key as its
-- record_type.
ALTER TABLE {control}.grants ADD COLUMN combination VARCHAR(8192);

ALTER TABLE {control}.audit_log ADD COLUMN combination VARCHAR(8192);

ALTER TABLE {control}.members ADD COLUMN expires_at TIMESTAMPTZ;

-- Closing a table takes its grants out of this view, so it needs no change to the table's own.
-- A grant on DB.* cannot leave one table out. So while a database has a closed table, such a grant
-- is listed once for each of the database's other tables.
CREATE OR REPLACE VIEW {control}.my_grants AS
SELECT
    CAST(COALESCE(sibling.table_name, held.table_name) AS VARCHAR(1100)) AS table_name,
    held.all_rows, held.record_type_column, held.record_type
FROM {control}.grants AS held
LEFT JOIN (
    SELECT table_name FROM {history}.view_changes
    WHERE SPLIT_PART(table_name, '.', 1) IN (
        SELECT SPLIT_PART(table_name, '.', 1) FROM {control}.closed_tables
    )
    UNION
    SELECT table_name FROM {control}.closed_tables
) AS sibling
    ON SPLIT_PART(sibling.table_name, '.', 1) = SPLIT_PART(held.table_name, '.', 1)
    AND LEFT(sibling.table_name, LENGTH(held.table_name) - 1) || '*' = held.table_name
LEFT JOIN {control}.closed_tables AS closed
    ON closed.table_name = COALESCE(sibling.table_name, held.table_name)
WHERE closed.table_name IS NULL AND (
    (held.user_id = CURRENT_USER_ID AND held.user_name = CAST(CURRENT_USER AS VARCHAR(127)))
    OR held.group_name IN (
        SELECT group_name FROM {control}.members
        WHERE user_id = CURRENT_USER_ID AND user_name = CAST(CURRENT_USER AS VARCHAR(127))
            AND (members.expires_at IS NULL OR members.expires_at > CAST(GETDATE() AS TIMESTAMPTZ))
    )
) AND (held.expires_at IS NULL OR held.expires_at > CAST(GETDATE() AS TIMESTAMPTZ))
AND NOT EXISTS (SELECT 1 FROM {control}.closures WHERE reopened_at IS NULL);

-- All that the sync function learns of grants: what they are on, and never who holds them.
CREATE VIEW {control}.granted_scopes AS
SELECT
    table_name, all_rows, record_type_column,
    CASE WHEN record_type_column = '' THEN record_type END AS granted_name,
    COUNT(*) > COUNT(expires_at) AS lasting, MAX(expires_at) AS last_end
FROM {control}.grants
WHERE record_type_column <> 'UNMASK COLUMN'
GROUP BY 1, 2, 3, 4;

REVOKE ALL ON ALL TABLES IN SCHEMA {control} FROM PUBLIC;

REVOKE ALL ON ALL TABLES IN SCHEMA {history} FROM PUBLIC;

GRANT SELECT, INSERT, DELETE ON {control}.table_closures TO {permissions};

GRANT SELECT, INSERT ON {control}.commit_times TO {permissions};

GRANT SELECT ON {history}.deploy_closures TO {permissions};

GRANT SELECT, INSERT, UPDATE ON {history}.deploy_closures TO {sync};

GRANT SELECT ON {control}.closed_tables TO {sync};

GRANT SELECT ON {control}.hash_key TO {sync};

GRANT SELECT ON {control}.granted_scopes TO {sync};

GRANT SELECT, DELETE ON {control}.switch_mutex TO {sync};

-- A new stack reopens the deployment from its last step, once every view obeys its rules.
GRANT SELECT, UPDATE ON {control}.closures TO {sync};

-- Where metadata_security is on, the functions would not see readers' views, or perhaps the users.
CREATE ROLE {catalog};

GRANT ACCESS CATALOG TO ROLE {catalog};

GRANT ROLE {catalog} TO {sync}, {permissions};
