"""The permissions function: it alone writes the permissions tables."""

import os
from functools import cache
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from glueshift.access.actions import READS, WRITES, Call, Work
from glueshift.access.model import Json
from glueshift.access.store import Store
from glueshift.handlers.runtime import Runtime, logger
from glueshift.inputs import Section
from glueshift.warehouse.connection import retrying


class PermissionsFunction:
    def __init__(self, runtime: Runtime) -> None:
        self.config = runtime.config
        user = runtime.config.names.permissions_user
        self.connection = runtime.connection(runtime.secret("PERMISSIONS_SECRET", user))
        self.store = Store(self.connection, runtime.clock)

    def __call__(self, event: Any, context: LambdaContext) -> Json:
        payload = Section("payload", event)
        action = payload.choice("action", (*WRITES, *READS))
        call = Call(payload, self.config, self.store, context.aws_request_id)
        work: Work = getattr(call, action)()
        payload.finish()
        seconds = context.get_remaining_time_in_millis() // 2000
        retrying(lambda: self.connection.set_timeout(seconds), attempts=2)
        reply = (self.store.writing if action in WRITES else self.store.reading)(work)
        logger.info("Done", action=action)
        return reply


@cache
def _function() -> PermissionsFunction:
    return PermissionsFunction(Runtime(os.environ))


@logger.inject_lambda_context
def handler(event: Any, context: LambdaContext) -> Json:
    return _function()(event, context)
