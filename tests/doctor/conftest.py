import json

import pytest


@pytest.fixture
def doctor(orders, cli):
    """Runs the command, and returns its findings."""

    def run(*arguments, status=0):
        report = json.loads(cli("doctor", "--json", *arguments, status=status).stdout)
        assert report["healthy"] == (status == 0)
        return report["findings"]

    return run
