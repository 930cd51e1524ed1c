"""One stack in the sandbox: its parts, wired as the real stack wires them."""

import json
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moto.events.models import EventPattern

from glueshift.catalog.events import event_patterns
from glueshift.config import Config
from glueshift.handlers.permissions import PermissionsFunction
from glueshift.handlers.runtime import Runtime, logger
from glueshift.handlers.setup import SetupFunction
from glueshift.handlers.sync import SyncFunction
from glueshift.warehouse.sql import identifier
from glueshift_sandbox.aws import ACCOUNT, LocalAws
from glueshift_sandbox.clients import Clients
from glueshift_sandbox.fifo import FifoQueue, Message
from glueshift_sandbox.functions import Function, Functions
from glueshift_sandbox.redshift import LocalRedshift


@dataclass(frozen=True)
class Account:
    """What the sandbox's stacks share."""

    aws: LocalAws
    client: Clients
    functions: Functions
    redshift: LocalRedshift
    folder: Path
    clock: Callable[[], float]


class Deployment:
    """One stack. Nothing takes messages off its queue until `start` or `drain`."""

    def __init__(self, account: Account, config: Config) -> None:
        self._account = account
        self.config = config
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        name, names, redshift = config.name, config.names, account.redshift
        queue_url = self._create_queue(f"{name}-work.fifo")
        self.dead_letters = self._create_queue(f"{name}-failed.fifo")
        self.undelivered = self._create_queue(f"{name}-undelivered")
        self.queue = FifoQueue(queue_url, account.clock, self._dead_letter)
        account.aws.imitations.append(self.queue.imitate)
        self.environ = {
            "GLUESHIFT_CONFIG": str(account.folder / f"{name}.toml"),
            "GLUESHIFT_REDSHIFT_HOST": redshift.host,
            "GLUESHIFT_REDSHIFT_PORT": str(redshift.port),
            "GLUESHIFT_REDSHIFT_DATABASE": redshift.database,
            "GLUESHIFT_REDSHIFT_CLUSTER": "sandbox",
            "GLUESHIFT_SPECTRUM_ROLE": f"arn:aws:iam::{ACCOUNT}:role/spectrum",
            "GLUESHIFT_ADMIN_SECRET": self._create_secret("admin", redshift.admin),
            "GLUESHIFT_SYNC_SECRET": self._create_secret("sync", names.sync_user),
            "GLUESHIFT_PERMISSIONS_SECRET": self._create_secret("access", names.permissions_user),
            "GLUESHIFT_LEDGER": self._create_ledger(f"{name}-ledger"),
            "GLUESHIFT_QUEUE_URL": queue_url,
            "GLUESHIFT_DEAD_LETTERS": f"{self.undelivered},{self.dead_letters}",
        }
        self.sync = self._create_function(names.sync_function, SyncFunction)
        self.permissions = self._create_function(names.permissions_function, PermissionsFunction)
        self.setup = self._create_function(names.setup_function, SetupFunction)

    def install(self, config: Config) -> None:
        """A deploy's first half: the migrations, the functions' new code, and the rules."""
        self.config = config
        Path(self.environ["GLUESHIFT_CONFIG"]).write_text(config.text, encoding="utf-8")
        self._rules = [EventPattern.load(json.dumps(p)) for p in event_patterns(config).values()]
        self._retire_functions()
        self.setup.invoke({"RequestType": "Update"})
        # Redshift hashes or merges every equi-join. With stale statistics PostgreSQL may loop.
        # https://docs.aws.amazon.com/redshift/latest/dg/c-the-query-plan.html
        with self._account.redshift.connect() as admin:
            user = identifier(config.names.permissions_user)
            admin.execute(f"ALTER USER {user} SET enable_nestloop TO off".encode())

    def roll_out(self) -> None:
        self.sync.invoke({"RequestType": "Update"})

    def route(self, event: Any) -> None:
        for rule in self._rules:
            if rule.matches_event(event):
                self._invoke_sync(event)

    def start(self) -> None:
        """Run the workers and the sweep's schedule in the background."""

        def poll() -> None:
            while not self._stopping.is_set():
                self.work_once(wait=0.1)

        def sweep() -> None:
            while not self._stopping.wait(self.config.sweep_interval):
                self._invoke_sync({"action": "sweep"})

        for work in [sweep, *[poll] * self.config.concurrency]:
            self._threads.append(threading.Thread(target=work, daemon=True))
            self._threads[-1].start()

    def stop(self) -> None:
        self._stopping.set()
        deadline = time.monotonic() + 3
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        self._retire_functions()

    def drain(self) -> None:
        """Work through every visible message, in this thread."""
        while self.work_once():
            pass

    def work_once(self, wait: float = 0) -> bool:
        message = self.queue.receive(wait)
        if message is None:
            return False
        if self._invoke_sync(message.as_event()) == {"batchItemFailures": []}:
            self.queue.delete(message)
        return True

    def _invoke_sync(self, event: object) -> Any:
        """Nobody waits for these invocations, so an error goes to the log."""
        try:
            return self.sync.invoke(event)
        except Exception:
            logger.exception("The sync function failed")
            return None

    def _retire_functions(self) -> None:
        for function in (self.sync, self.permissions, self.setup):
            function.retire()

    def _dead_letter(self, message: Message) -> None:
        self._account.client("sqs").send_message(
            QueueUrl=self.dead_letters,
            MessageBody=message.body,
            MessageGroupId=message.group,
            MessageDeduplicationId=message.id,
        )

    def _create_function(self, name: str, handler: Callable[[Runtime], object]) -> Function:
        def cold_start() -> object:
            with self._account.client.lock:
                return handler(
                    Runtime(self.environ, self._account.client.session, self._account.clock)
                )

        self._account.functions[name] = Function(cold_start)
        return self._account.functions[name]

    def _create_queue(self, name: str) -> str:
        attributes = {"FifoQueue": "true"} if name.endswith(".fifo") else {}
        created = self._account.client("sqs").create_queue(QueueName=name, Attributes=attributes)
        return str(created["QueueUrl"])

    def _create_secret(self, purpose: str, user: str) -> str:
        login = {"username": user, "password": f"Aa1{secrets.token_hex(12)}"}
        created = self._account.client("secretsmanager").create_secret(
            Name=f"{self.config.name}-{purpose}", SecretString=json.dumps(login)
        )
        return str(created["ARN"])

    def _create_ledger(self, name: str) -> str:
        keys = {"database": "HASH", "table": "RANGE"}
        self._account.client("dynamodb").create_table(
            TableName=name,
            KeySchema=[{"AttributeName": key, "KeyType": kind} for key, kind in keys.items()],
            AttributeDefinitions=[{"AttributeName": key, "AttributeType": "S"} for key in keys],
            BillingMode="PAY_PER_REQUEST",
        )
        return name
