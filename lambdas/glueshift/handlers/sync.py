"""The sync function: catalog events, queue messages, the sweep, and the operator's requests."""

import json
import os
from collections.abc import Mapping
from functools import cache
from typing import Any

from aws_lambda_powertools.utilities.batch import SqsFifoPartialProcessor, process_partial_response
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from aws_lambda_powertools.utilities.typing import LambdaContext

from glueshift.catalog.catalogs import Catalog
from glueshift.catalog.events import STATEMENT_CHANGE, parse_changes
from glueshift.catalog.source import Missing, SourceTable
from glueshift.config.section import Section
from glueshift.errors import InvalidInputError, TransientError
from glueshift.handlers.cloudformation import answering, is_from_cloudformation
from glueshift.handlers.runtime import Runtime, logger
from glueshift.sync.ledger import Ledger
from glueshift.sync.scheduler import Queue, Scheduler
from glueshift.sync.status import describe, gauges
from glueshift.sync.sweep import Sweep
from glueshift.sync.targets import Targets
from glueshift.sync.worker import Worker
from glueshift.tables import TableName
from glueshift.text import iso_time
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
        def time_left() -> float:
            return context.get_remaining_time_in_millis() / 1000

        payload = Section("payload", event)
        if "Records" in event:
            processor = SqsFifoPartialProcessor(skip_group_on_error=True)
            processor.raise_on_entire_batch_failure = False  # a batch is one message
            return process_partial_response(
                event, lambda record: self._message(record, time_left), processor
            )
        if is_from_cloudformation(event):
            # Not through the queue: by the time a deploy ends, its stricter rules bind.
            if event["RequestType"] != "Delete":
                self._run_sweep(self._new_sweep(time_left), eager=True, verify=True)
            return {}
        if "detail-type" in event:
            self._event(event, time_left)
            return {}
        actions = {
            "sweep": self._sweep,
            "status": self._status,
            "purge": self._purge,
            "config": self._config,
        }
        return actions[payload.choice("action", tuple(actions))](payload, time_left)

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
        except TransientError as error:
            logger.warning("Trying a table again", table=str(name), reason=str(error))
            delay = RETRY_DELAYS[min(retries, len(RETRY_DELAYS) - 1)]
            self.queue.redeliver_in(record.receipt_handle, delay)
            raise
        except Exception:  # the batch processor would swallow it
            logger.exception("The worker crashed", table=str(name))
            raise
        logger.info("Looked at a table", table=str(name), outcome=outcome)

    def _sweep(self, payload: Section, time_left: TimeLeft) -> Reply:
        tables = _tables(payload)
        eager, verify = payload.flag("eager"), payload.flag("verify")
        payload.finish()
        for name in tables:
            self._require_known(name)
        sweep = self._new_sweep(time_left)
        self.scheduler.changed(tables, "forced")
        sweep.queued.update(tables)
        complete = self._run_sweep(sweep, eager=eager, verify=verify)
        return {"complete": complete, "queued": len(sweep.queued), "problems": sweep.problems}

    def _require_known(self, name: TableName) -> None:
        entry = self.ledger.entry(name)
        if entry and describe(entry):
            return
        if not self.runtime.config.covers(name):
            raise InvalidInputError(f"{name} is out of scope. See `databases` and `exclude`.")
        if isinstance(self.targets.catalog.read(name), Missing):
            raise InvalidInputError(f"{name} is not in the catalog. Check its spelling.")

    def _run_sweep(self, sweep: Sweep, *, eager: bool, verify: bool) -> bool:
        complete = sweep.run(eager=eager, verify=verify)
        logger.info("Swept", complete=complete, queued=len(sweep.queued), problems=sweep.problems)
        counts = gauges(sweep.entries.values(), self.runtime.config, self.runtime.clock())
        self.runtime.count(counts | {"Sweeps": 1, "SweepProblems": len(sweep.problems)})
        return complete

    def _status(self, payload: Section, _: TimeLeft) -> Reply:
        after = payload.optional_text("after")
        payload.finish()
        entries, after = self.ledger.page(after)
        notes = self.ledger.sweep_notes()
        return {
            "tables": list(filter(None, map(describe, entries))),
            "next": after,
            "sweep": {
                "completed_at": notes.get("completed_at") and iso_time(notes["completed_at"]),
                "problems": json.loads(notes.get("problems", "[]")),
            },
        }

    def _config(self, payload: Section, _: TimeLeft) -> Reply:
        payload.finish()
        return {"config": self.runtime.config.text}

    def _purge(self, payload: Section, _: TimeLeft) -> Reply:
        tables = _tables(payload)
        payload.finish()
        for name in tables:
            entry = self.ledger.entry(name)
            if not (entry and describe(entry)):
                raise InvalidInputError(f"{name} has nothing to purge. See `glueshift status`.")
            if self.runtime.config.covers(name) and isinstance(
                self.targets.catalog.read(name), SourceTable
            ):
                raise InvalidInputError(
                    f"{name} is in the catalog and in scope, so it would be built again. "
                    "Exclude it in the configuration first."
                )
        self.scheduler.changed(tables, "purged")
        return {"queued": len(tables)}

    def _new_sweep(self, time_left: TimeLeft) -> Sweep:
        return Sweep(
            self.targets,
            self.ledger,
            self.scheduler,
            self.reconciler,
            self.runtime.clock,
            time_left,
        )


def _tables(payload: Section) -> list[TableName]:
    return [payload.parsed("tables", TableName.parse, text) for text in payload.texts("tables", ())]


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
