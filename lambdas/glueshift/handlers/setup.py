"""The set-up function, which alone holds the admin secret. CloudFormation calls it at deploy."""

import os
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from glueshift.config.section import Section
from glueshift.handlers.cloudformation import answering, is_from_cloudformation
from glueshift.handlers.runtime import Runtime, logger
from glueshift.paging import fitting
from glueshift.warehouse.connection import retrying
from glueshift.warehouse.migrations import install, set_closed
from glueshift.warehouse.reconciler import TimeLeft
from glueshift.warehouse.removal import plan_removal, remove

_DROP_WAIT = 20

Reply = Mapping[str, Any]


class SetupFunction:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.connection = runtime.connection(runtime.secret("ADMIN_SECRET", None))

    def __call__(self, event: Any, context: LambdaContext) -> Reply:
        def time_left() -> float:
            return context.get_remaining_time_in_millis() / 1000

        try:
            if is_from_cloudformation(event):
                self.connection.set_timeout(time_left() / 2)
                retrying(lambda: self._deploy(deleting=event["RequestType"] == "Delete"), 3)
                return {}
            payload = Section("payload", event)
            actions = {"uninstall": self._uninstall}
            return actions[payload.choice("action", tuple(actions))](payload, time_left)
        finally:
            self.connection.close()  # an administrator's session does not linger

    def _deploy(self, *, deleting: bool) -> None:
        """Deleting the stack drops nothing. It closes the views, since nobody could revoke."""
        runtime, names = self.runtime, self.runtime.config.names
        if not deleting:
            logins = [
                runtime.secret("SYNC_SECRET", names.sync_user).current(),
                runtime.secret("PERMISSIONS_SECRET", names.permissions_user).current(),
            ]
            install(self.connection, logins)
        set_closed(self.connection, deleting, datetime.fromtimestamp(runtime.clock(), UTC))

    def _uninstall(self, payload: Section, time_left: TimeLeft) -> Reply:
        confirm, name = payload.optional_text("confirm"), self.runtime.config.name
        payload.finish()
        if confirm not in (None, name):
            raise payload.error(f"confirm must be the deployment's name, {name}.")
        self.connection.set_timeout(_DROP_WAIT)
        if confirm:
            return {"complete": retrying(lambda: remove(self.connection, time_left), 2)}
        removal = plan_removal(self.connection)
        statements = removal.data + removal.control
        return {
            "statements": fitting(statements),
            "count": len(statements),
            "blockers": removal.blockers,
        }


@cache
def _function() -> SetupFunction:
    return SetupFunction(Runtime(os.environ))


@logger.inject_lambda_context
def handler(event: Any, context: LambdaContext) -> Any:
    return answering(event, lambda: _function()(event, context))
