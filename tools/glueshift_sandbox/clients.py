"""AWS clients for the sandbox's own use, from any thread."""

import threading
from typing import Any

import boto3


class Clients:
    def __init__(self) -> None:
        self.session = boto3.Session()
        self.lock = threading.RLock()  # a boto3 session is not thread-safe
        self._made: dict[str, Any] = {}

    def __call__(self, service: Any) -> Any:
        with self.lock:
            if service not in self._made:
                self._made[service] = self.session.client(service)
            return self._made[service]
