"""The set-up function, which alone holds the admin secret. CloudFormation calls it at deploy."""

import os
from collections.abc import Mapping
from functools import cache
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from glueshift.handlers.cloudformation import answering
from glueshift.handlers.runtime import Runtime, logger
from glueshift.warehouse.connection import retrying
from glueshift.warehouse.migrations import install

Reply = Mapping[str, Any]


class SetupFunction:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.connection = runtime.connection(runtime.secret("ADMIN_SECRET", None))

    def __call__(self, event: Any, context: LambdaContext) -> Reply:
        try:
            if event["RequestType"] != "Delete":
                self._install(context)
            return {}
        finally:
            self.connection.close()  # an administrator's session does not linger

    def _install(self, context: LambdaContext) -> None:
        runtime, names = self.runtime, self.runtime.config.names
        logins = [
            runtime.secret("SYNC_SECRET", names.sync_user).current(),
            runtime.secret("PERMISSIONS_SECRET", names.permissions_user).current(),
        ]
        self.connection.set_timeout(context.get_remaining_time_in_millis() / 2000)
        retrying(lambda: install(self.connection, logins), attempts=3)


@cache
def _function() -> SetupFunction:
    return SetupFunction(Runtime(os.environ))


@logger.inject_lambda_context
def handler(event: Any, context: LambdaContext) -> Any:
    return answering(event, lambda: _function()(event, context))
