"""An idle sweep of a large catalog. Glue and the ledger are paged stand-ins, for speed."""

import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from werkzeug import Response

from benchmarks.rig import Figure, fresh, run_alone
from benchmarks.sync import Growth
from glueshift.catalog.glue_table import version_of
from glueshift.config.lock import Lock
from glueshift.table_names import TableName
from glueshift_sandbox.aws import Call, Forward, reply
from glueshift_sandbox.sandbox import Sandbox

_COLUMNS = [{"Name": f"column_{number}", "Type": "string"} for number in range(20)]
_GLUE_PAGE, _SCAN_PAGE = 100, 2500  # Glue's limit; about 1 MB of entries


class LargeCatalog:
    """Tables of 20 columns, each with the ledger entry that a finished build leaves."""

    def __init__(self, count: int, entry: dict[str, Any]) -> None:
        self.calls: Counter[str] = Counter()
        storage = {"Columns": _COLUMNS, "Location": "s3://lake/t/"}
        tables = [
            {"Name": f"t{n}", "VersionId": "1", "StorageDescriptor": storage} for n in range(count)
        ]
        version = version_of(tables[0])
        self._tables = tables
        self._items = [
            entry | {"table": {"S": t["Name"]}, "version": {"S": version}} for t in tables
        ]

    def __call__(self, call: Call, forward: Forward) -> Response:
        self.calls[call.operation] += 1
        if call.operation == "GetTables":
            start = int(call.body.get("NextToken", 0))
            end = start + _GLUE_PAGE
            more = {"NextToken": str(end)} if end < len(self._tables) else {}
            return reply({"TableList": self._tables[start:end], **more})
        if call.operation == "Scan":
            after = call.body.get("ExclusiveStartKey")
            start = int(after["table"]["S"].removeprefix("t")) + 1 if after else 0
            page = self._items[start : start + _SCAN_PAGE]
            last = {key: page[-1][key] for key in ("database", "table")}
            more = {} if page[-1] is self._items[-1] else {"LastEvaluatedKey": last}
            return reply({"Items": page, **more})
        return forward()


def idle_sweep(sandbox: Sandbox, growth: Growth) -> Iterator[Figure]:
    growth["Idle sweep (tables)"] = times = {}
    yield _measure(sandbox, times, review=False)
    yield _measure(sandbox, {}, review=True)


def _measure(sandbox: Sandbox, times: dict[int, float], *, review: bool) -> Figure:
    with fresh(sandbox) as world:
        # Every table is approved with the columns of sales.orders, so that its entry fits all.
        columns = {"region": "varchar(16383)"} | {c["Name"]: "varchar(16383)" for c in _COLUMNS}
        options = {"sync": "review = true", "approved": {"sales.orders": columns}} if review else {}
        config = world.deploy(**options).config
        world.create(columns={"region": "string"}, rows=[("EU",)])
        key = {"database": {"S": "sales"}, "table": {"S": "orders"}}
        entry = sandbox.client("dynamodb").get_item(TableName="glueshift-ledger", Key=key)["Item"]
        for count in (2000, 6000, 20_000):
            if review:
                lock = Lock.of({TableName("sales", f"t{n}"): columns for n in range(count)})
                world.deployment.update(replace(config, lock=lock))
            catalog = LargeCatalog(count, entry)
            sandbox.aws.imitations.insert(0, catalog)
            alone = run_alone(world, "sync", [{"action": "sweep"}] * 4)
            sandbox.aws.imitations.remove(catalog)
            assert alone.replies == [{"complete": True, "queued": 0, "problems": []}] * 4
            times[count] = statistics.median(alone.seconds[1:])
    ratio, calls = times[20_000] / times[2000], catalog.calls.total() // 4
    return Figure(
        f"Idle sweep of 20,000 tables{' under review' if review else ''}",
        f"{times[20_000]:.1f} s, {ratio:.1f} times that of 2,000; "
        f"{calls} calls; {alone.megabytes:.0f} MB",
        "linear (at most 12 times), no call for each table, under 256 MB",
        ratio <= 12 and calls < 1000 and alone.megabytes < 256,
    )
