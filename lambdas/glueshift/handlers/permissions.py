"""The permissions function: it alone writes the permissions table."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from functools import cache
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from glueshift.access.grants import Grant, Grants
from glueshift.config.section import Section
from glueshift.handlers.runtime import Runtime, logger
from glueshift.names import MAX_RECORD_TYPE_BYTES
from glueshift.tables import TableName
from glueshift.text import byte_length

Reply = Mapping[str, Any]


class PermissionsFunction:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        user = runtime.config.names.permissions_user
        self.connection = runtime.connection(runtime.secret("PERMISSIONS_SECRET", user))

    def __call__(self, event: Any, context: LambdaContext) -> Reply:
        payload = Section("payload", event)
        action = payload.choice("action", ("grant", "revoke"))
        user, name = payload.text("user"), payload.parsed("table", TableName.parse)
        all_rows, values = payload.flag("all_rows"), payload.texts("record_types", ())
        payload.finish()
        if payload.has("record_types") and (all_rows or not values):
            raise payload.error("give some record_types, or all_rows, but not both.")
        if any(byte_length(v) > MAX_RECORD_TYPE_BYTES or v.endswith(" ") for v in values):
            raise payload.error("a record type holds up to 256 bytes, and cannot end in a space.")

        table, grants = (
            str(name),
            Grants(self.connection, self.runtime.clock, context.aws_request_id),
        )
        if action == "revoke":
            change = grants.revoke(
                user, table, lambda g: g.record_type in values if values else g.all_rows >= all_rows
            )
        elif all_rows:
            change = grants.grant(user, table, [Grant(table, True, "", None)])
        elif values:
            column = self.runtime.config.policy(name).record_type_column or ""
            change = grants.grant(user, table, [Grant(table, False, column, v) for v in values])
        else:
            raise payload.error("a grant needs record_types or all_rows.")
        logger.info("Changed access", action=action, user=user, table=table)
        return {
            "added" if action == "grant" else "removed": list(map(asdict, change.changed)),
            "remaining": list(map(asdict, change.remaining)),
        }


@cache
def _function() -> PermissionsFunction:
    return PermissionsFunction(Runtime(os.environ))


@logger.inject_lambda_context
def handler(event: Any, context: LambdaContext) -> Reply:
    return _function()(event, context)
