CREATE TABLE {control}.grants (
    user_name VARCHAR(127) NOT NULL,
    user_id BIGINT NOT NULL,
    table_name VARCHAR(1100) NOT NULL,
    all_rows BOOLEAN NOT NULL,
    -- Empty where the record type is the table's name, and on an all-rows grant.
    record_type_column VARCHAR(1024) NOT NULL,
    record_type VARCHAR(256)
) DISTSTYLE ALL SORTKEY (user_name, table_name);

CREATE TABLE {control}.audit_log (
    change_id BIGINT NOT NULL,
    changed_at TIMESTAMP NOT NULL,
    action VARCHAR(32) NOT NULL,
    user_name VARCHAR(127) NOT NULL,
    user_id BIGINT NOT NULL,
    table_name VARCHAR(1100) NOT NULL,
    all_rows BOOLEAN NOT NULL,
    record_type_column VARCHAR(1024) NOT NULL,
    record_type VARCHAR(256),
    request_id VARCHAR(128) NOT NULL
) SORTKEY (change_id);

-- Writers lock this, never grants itself: a lock blocks readers, and every query view reads grants.
CREATE TABLE {control}.mutex (unused BOOLEAN);

CREATE VIEW {control}.my_grants AS
SELECT table_name, all_rows, record_type_column, record_type
FROM {control}.grants
WHERE user_name = CAST(CURRENT_USER AS VARCHAR(127)) AND user_id = CURRENT_USER_ID;

CREATE SCHEMA {history};

CREATE TABLE {history}.view_changes (
    changed_at TIMESTAMP NOT NULL,
    table_name VARCHAR(1100) NOT NULL,
    status VARCHAR(16) NOT NULL,
    record_type_column VARCHAR(1024) NOT NULL,
    column_names VARCHAR(65535) NOT NULL
) SORTKEY (table_name, changed_at);

CREATE SCHEMA {data} AUTHORIZATION {sync};

GRANT USAGE ON SCHEMA {control} TO {sync};

GRANT USAGE ON SCHEMA {control} TO {permissions};

GRANT USAGE ON SCHEMA {history} TO {sync};

GRANT USAGE ON SCHEMA {history} TO {permissions};

-- The installer's default privileges could have opened these to everyone.
REVOKE ALL ON ALL TABLES IN SCHEMA {control} FROM PUBLIC;

REVOKE ALL ON {history}.view_changes FROM PUBLIC;

GRANT SELECT ON {control}.my_grants TO {sync};

GRANT INSERT ON {history}.view_changes TO {sync};

GRANT SELECT ON {control}.schema_version, {history}.view_changes TO {permissions};

GRANT SELECT, INSERT, DELETE ON {control}.grants, {control}.mutex TO {permissions};

GRANT SELECT, INSERT ON {control}.audit_log TO {permissions};
