"""Steps of the queue, the workers, the sweep, the ledger and the clock."""

import sys

from glueshift_sandbox.fifo import VISIBILITY
from tests.guarantees.crashing import dying_after
from tests.guarantees.grants import EVERY_TABLE
from tests.guarantees.machine.history import GRACE, MAX_AGE, step


def _queued(h):
    return len(h.world.deployment.queue)


@step(2, when=lambda h: h.delayed)
def deliver_late(h):
    h.deliver(*h.delayed.pop(h.chance.randrange(len(h.delayed))))
    h.follow()


@step(1, when=lambda h: h.delivered)
def deliver_again(h):
    h.sandbox.deliver(h.pick(h.delivered)[1])
    h.follow()


@step(2, when=_queued)
def work(h):
    h.work_once()


@step(1, when=_queued)
def crash_worker(h):
    h.crash()


@step(3, when=lambda h: h.loads)
def finish_load(h):
    h.finish_load()
    h.follow()


@step(3)
def sweep(h):
    with dying_after(span := h.pick([sys.maxsize, h.chance.randint(1, 8)])) as life:
        h.sweep()
    if life.over:
        h.note("crashes", "after", span)
    h.follow()


@step(4, needs_stack=False)
def wait(h):
    h.note("waits", seconds := h.pick([60, VISIBILITY + 1, GRACE + 1, MAX_AGE + 1]))
    h.pass_time(seconds)


@step(1)
def lose_ledger(h):
    h.pauses.resume(EVERY_TABLE)
    dynamodb, ledger = h.sandbox.client("dynamodb"), h.world.deployment.environ["GLUESHIFT_LEDGER"]
    for item in dynamodb.scan(TableName=ledger)["Items"]:
        dynamodb.delete_item(TableName=ledger, Key={k: item[k] for k in ("database", "table")})
