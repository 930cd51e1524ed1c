-- A grant belongs to a user or to a group. The other name is empty, and a group's user_id is 0.
ALTER TABLE {control}.grants ADD COLUMN group_name VARCHAR(127) DEFAULT '' NOT NULL;

ALTER TABLE {control}.grants ADD COLUMN expires_at TIMESTAMPTZ;

-- Which importer made the grant, and so may prune it. Empty for a person's.
ALTER TABLE {control}.grants ADD COLUMN origin VARCHAR(64) DEFAULT '' NOT NULL;

ALTER TABLE {control}.audit_log ADD COLUMN group_name VARCHAR(127) DEFAULT '' NOT NULL;

ALTER TABLE {control}.audit_log ADD COLUMN expires_at TIMESTAMPTZ;

ALTER TABLE {control}.audit_log ADD COLUMN origin VARCHAR(64) DEFAULT '' NOT NULL;

ALTER TABLE {control}.audit_log ADD COLUMN reason VARCHAR(1024) DEFAULT '' NOT NULL;

ALTER TABLE {control}.audit_log ADD COLUMN claimed_actor VARCHAR(1024) DEFAULT '' NOT NULL;

CREATE TABLE {control}.members (
    user_name VARCHAR(127) NOT NULL,
    user_id BIGINT NOT NULL,
    group_name VARCHAR(127) NOT NULL
) DISTSTYLE ALL SORTKEY (user_name);

-- A file too large for one payload waits here, in parts, until it is applied.
CREATE TABLE {control}.uploads (
    upload_id VARCHAR(64) NOT NULL,
    part INTEGER NOT NULL,
    piece INTEGER NOT NULL,
    content VARCHAR(65535) NOT NULL,
    uploaded_at TIMESTAMP NOT NULL
);

-- GETDATE follows the session's time zone, which a reader can set. The cast undoes that.
CREATE OR REPLACE VIEW {control}.my_grants AS
SELECT table_name, all_rows, record_type_column, record_type
FROM {control}.grants
WHERE (
    (user_id = CURRENT_USER_ID AND user_name = CAST(CURRENT_USER AS VARCHAR(127)))
    OR group_name IN (
        SELECT group_name FROM {control}.members
        WHERE user_id = CURRENT_USER_ID AND user_name = CAST(CURRENT_USER AS VARCHAR(127))
    )
) AND (expires_at IS NULL OR expires_at > CAST(GETDATE() AS TIMESTAMPTZ));

REVOKE ALL ON ALL TABLES IN SCHEMA {control} FROM PUBLIC;

GRANT SELECT, INSERT, DELETE ON {control}.members, {control}.uploads TO {permissions};

-- Without this, SVV_USER_GRANTS would not say who holds the reader role. Only a role can have it.
CREATE ROLE {inspector};

GRANT ACCESS SYSTEM TABLE TO ROLE {inspector};

GRANT ROLE {inspector} TO {permissions};
