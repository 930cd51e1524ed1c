"""The sync function: catalog events, queue messages, the sweep, and the operator's requests."""

import json
import os
from collections.abc import Mapping
from functools import cache
from typing import Any

from aws_lambda_powertools.utilities.batch import SqsFifoPartialProcessor, process_partial_response
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from aws_lambda_powertools.utilities.typing import LambdaContext

from glueshift.catalog.events import STATEMENT_CHANGE, parse_changes
from glueshift.catalog.router import Catalog
from glueshift.errors import TransientError
from glueshift.handlers.cloudformation import answering, is_from_cloudformation
from glueshift.handlers.runtime import Runtime, countdown, logger
from glueshift.inputs import Section
from glueshift.sync.actions import ACTIONS, Call
from glueshift.sync.ledger import Ledger
from glueshift.sync.scheduler import Queue, Scheduler
from glueshift.sync.status import gauges
from glueshift.sync.sweep import Sweep
from glueshift.sync.targets import Targets
from glueshift.sync.worker import Worker
from glueshift.table_names import TableName
from glueshift.warehouse.data_api import DataApi, table_of_statement
from glueshift.warehouse.reconciler import Reconciler, TimeLeft
from glueshift.warehouse.rendering import Renderer

# Seconds before each redelivery. After those the ledger's back-off takes over, which leaves the
# dead-letter queue to messages whose worker crashed.
RETRY_DELAYS = (2, 10)

Reply = Mapping[str, Any]


class SyncFunction:
    def __init__(self, runtime: Runtime) -> None:
        config, clock = runtime.config, runtime.clock
        secret = runtime.secret("SYNC_SECRET", config.names.sync_user)
        self.runtime = runtime
        self.connection = runtime.connection(secret)
        self.ledger = Ledger(runtime.client("dynamodb"), runtime.setting("LEDGER"))
        self.queue = Queue(runtime.client("sqs"), runtime.setting("QUEUE_URL"))
        self.scheduler = Scheduler(self.ledger, self.queue, clock)
        self.targets = Targets(config, Catalog(config, runtime.session), self.ledger.entries)
        renderer = Renderer(config.names, runtime.setting("SPECTRUM_ROLE"))
        self.reconciler = Reconciler(self.connection, renderer, clock)
        self.worker = Worker(self.targets, self.ledger, self.reconciler, _data_api(runtime), clock)

    def __call__(self, event: Any, context: LambdaContext) -> Reply:
        time_left = countdown(context)
        payload = Section("payload", event)
        if "Records" in event:
            processor = SqsFifoPartialProcessor(skip_group_on_error=True)
            processor.raise_on_entire_batch_failure = False  # a batch is one message
            return process_partial_response(
                event, lambda record: self._message(record, time_left), processor
            )
        if is_from_cloudformation(event):
            # Not through the queue: a stricter rule must not wait behind other tables' builds.
            if event["RequestType"] != "Delete":
                config, now = self.runtime.config, self.runtime.clock()
                self.ledger.note_sweep(deployed=config.digest, deployed_at=now)
                self._new_sweep(time_left).run(eager=True, verify=True)
            return {}
        if "detail-type" in event:
            self._event(event, time_left)
            return {}
        parts = self._new_sweep(time_left)
        call = Call(payload, parts, lambda: self._examine(parts))
        work = getattr(call, payload.choice("action", ACTIONS))()
        payload.finish()
        reply: Reply = work()
        return reply

    def _examine(self, parts: Sweep) -> dict[str, Any]:
        from glueshift.doctor.pipeline import Pipeline  # late: no event or message needs it

        queues = self.runtime.setting("DEAD_LETTERS").split(",")
        return Pipeline(parts, self.runtime.client("sqs"), queues).examine()

    def _event(self, event: Mapping[str, Any], time_left: TimeLeft) -> None:
        if event["detail-type"] == STATEMENT_CHANGE:
            self.scheduler.requeue([table_of_statement(event["detail"]["statementName"])])
            return
        config = self.runtime.config
        for change in parse_changes(event, config):
            if change.tables:
                names = filter(
                    config.covers, (TableName(change.database, t) for t in change.tables)
                )
                self.scheduler.changed(names, suspected=change.deletion or None)
            elif config.covers_database(change.database):
                self._new_sweep(time_left).run_database(change.database)

    def _message(self, record: SQSRecord, time_left: TimeLeft) -> None:
        body = json.loads(record.body)
        name = TableName(body["database"], body["table"])
        retries = int(record.attributes.approximate_receive_count) - 1
        try:
            outcome = self.worker.work(name, time_left, last_try=retries >= len(RETRY_DELAYS))
        except Exception as error:  # the batch processor would swallow it
            if isinstance(error, TransientError):
                logger.warning("Trying a table again", table=str(name), reason=str(error))
            else:
                logger.exception("The worker crashed", table=str(name))
            delay = RETRY_DELAYS[min(retries, len(RETRY_DELAYS) - 1)]
            self.queue.redeliver_in(record.receipt_handle, delay)
            raise
        logger.info("Looked at a table", table=str(name), outcome=outcome)

    def _report(self, sweep: Sweep, complete: bool) -> None:
        logger.info("Swept", complete=complete, queued=len(sweep.queued), problems=sweep.problems)
        counts = gauges(sweep.entries.values(), self.runtime.config, self.runtime.clock())
        self.runtime.count(counts | {"Sweeps": 1, "SweepProblems": len(sweep.problems)})

    def _new_sweep(self, time_left: TimeLeft) -> Sweep:
        return Sweep(
            self.targets,
            self.ledger,
            self.scheduler,
            self.reconciler,
            self.runtime.clock,
            time_left,
            self._report,
        )


def _data_api(runtime: Runtime) -> DataApi:
    if workgroup := runtime.environ.get("GLUESHIFT_REDSHIFT_WORKGROUP"):
        destination = {"WorkgroupName": workgroup}
    else:
        destination = {"ClusterIdentifier": runtime.setting("REDSHIFT_CLUSTER")}
    destination["Database"] = runtime.setting("REDSHIFT_DATABASE")
    destination["SecretArn"] = runtime.setting("SYNC_SECRET")
    return DataApi(runtime.client("redshift-data"), runtime.config.name, destination)


@cache
def _function() -> SyncFunction:
    return SyncFunction(Runtime(os.environ))


@logger.inject_lambda_context
def handler(event: Any, context: LambdaContext) -> Any:
    return answering(event, lambda: _function()(event, context))
