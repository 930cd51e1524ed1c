import pytest

from glueshift.handlers.runtime import Runtime


@pytest.fixture(autouse=True)
def _shared_clients(monkeypatch):
    """Each crash means a cold start, most of which would go on building the same AWS clients."""
    build, clients = Runtime.client, {}

    def client(runtime, service):
        if service not in clients:
            clients[service] = build(runtime, service)
        return clients[service]

    monkeypatch.setattr(Runtime, "client", client)
