import json
from collections import Counter

import pytest
from botocore.retries.standard import ExponentialBackoff

from glueshift_sandbox.aws import refuse, reply


class RealisticGlue:
    """What Glue does and moto does not: short pages, silent filtering, and errors."""

    def __init__(self):
        self.page_size = 100
        self.unlisted = set()  # table names left out of listings
        self.errors = {}  # operation -> a function of the request that gives an error code or None
        self.calls = Counter()

    def __call__(self, call, forward):
        if call.service != "glue":
            return forward()
        self.calls[call.operation] += 1
        if code := self.errors.get(call.operation, lambda _: None)(call.body):
            return refuse(code, "As arranged")
        response = forward()
        if call.operation != "GetTables" or response.status_code != 200:
            return response
        tables = json.loads(response.get_data())["TableList"]
        start = int(call.body.get("NextToken", 0))
        end = start + self.page_size
        page = [table for table in tables[start:end] if table["Name"] not in self.unlisted]
        return reply({"TableList": page, **({"NextToken": str(end)} if end < len(tables) else {})})


@pytest.fixture
def glue(world, monkeypatch):
    monkeypatch.setattr(ExponentialBackoff, "delay_amount", lambda *_: 0)
    imitation = RealisticGlue()
    world.sandbox.aws.imitations.insert(0, imitation)
    return imitation
