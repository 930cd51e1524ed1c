"""The set-up function, which alone holds the admin secret. CloudFormation calls it at deploy.

https://docs.aws.amazon.com/AWSCloudFormation/latest/UserGuide/crpg-ref.html
"""

import json
import os
import urllib.request
from collections.abc import Mapping
from functools import cache
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from glueshift.handlers.runtime import Runtime, logger
from glueshift.sync.scheduler import Queue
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
                self._deploy(event["ResourceProperties"]["Step"], context)
            return {}
        finally:
            self.connection.close()  # an administrator's session does not linger

    def _deploy(self, step: str, context: LambdaContext) -> None:
        runtime, names = self.runtime, self.runtime.config.names
        if step == "rollout":
            Queue(runtime.client("sqs"), runtime.setting("QUEUE_URL")).send([{"action": "sweep"}])
            return
        logins = [
            runtime.secret("SYNC_SECRET", names.sync_user).current(),
            runtime.secret("PERMISSIONS_SECRET", names.permissions_user).current(),
        ]
        self.connection.set_timeout(context.get_remaining_time_in_millis() / 2000)
        retrying(lambda: install(self.connection, logins), attempts=3)


def _answer(event: Mapping[str, Any], error: Exception | None) -> None:
    body = {
        "Status": "FAILED" if error else "SUCCESS",
        "Reason": str(error or "")[:1000],  # the whole reply is capped at 4,096 bytes
        # A changed id would make CloudFormation send a Delete for the old one.
        "PhysicalResourceId": event.get("PhysicalResourceId", event["LogicalResourceId"]),
        **{key: event[key] for key in ("StackId", "RequestId", "LogicalResourceId")},
    }
    request = urllib.request.Request(
        event["ResponseURL"], json.dumps(body).encode(), {"Content-Type": ""}, method="PUT"
    )
    urllib.request.urlopen(request, timeout=30).close()


@cache
def _function() -> SetupFunction:
    return SetupFunction(Runtime(os.environ))


@logger.inject_lambda_context
def handler(event: Any, context: LambdaContext) -> Reply:
    try:
        _function()(event, context)
    except Exception as error:  # with no answer, the deploy would hang until it timed out
        logger.exception("Set-up failed")
        _answer(event, error)
    else:
        _answer(event, None)
    return {}
