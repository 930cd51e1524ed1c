-- name: begin
BEGIN;

-- name: commit
COMMIT;

-- name: rollback
ROLLBACK;

-- name: set_timeout
SET statement_timeout TO {milliseconds};
