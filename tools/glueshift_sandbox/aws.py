"""moto behind one loopback port, with room to add what moto lacks."""

import io
import json
import logging
import re
import threading
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from moto.moto_api._internal.models import moto_api_backend
from moto.moto_server.werkzeug_app import (
    DomainDispatcherApplication,
    MotoRequestHandler,
    create_backend_app,
)
from werkzeug import Request, Response
from werkzeug.serving import make_server

ACCOUNT = "123456789012"
REGION = "us-east-1"


@dataclass
class Call:
    service: str
    operation: str  # empty outside the JSON protocol
    body: dict[str, Any]  # an imitation may change it before moto sees it
    request: Request


Forward = Callable[[], Response]
Imitation = Callable[[Call, Forward], Response]


def reply(body: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps(body), status, headers, content_type="application/x-amz-json-1.1")


def refuse(code: str, message: str, status: int = 400) -> Response:
    return reply({"__type": code, "message": message}, status, {"X-Amzn-ErrorType": code})


def no_workgroups(call: Call, forward: Forward) -> Response:
    """moto has no Redshift Serverless."""
    return reply({"workgroups": []}) if call.operation == "ListWorkgroups" else forward()


class _KeepAlive(MotoRequestHandler):
    """werkzeug's handler ends the connection after each call, and with it the thread."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def run_wsgi(self) -> None:
        environ = self.environ = self.make_environ()
        # Whatever the application reads, the next request must start where this one ends.
        size = -1 if "wsgi.input_terminated" in environ else int(environ.get("CONTENT_LENGTH") or 0)
        environ["wsgi.input"] = io.BytesIO(environ["wsgi.input"].read(size))
        try:
            response = Response.from_app(self.server.app, environ, buffered=True)
        except Exception:
            self.server.log("error", "%s", traceback.format_exc())
            response = Response(status=500)
        body = response.get_data()
        if self.command != "HEAD" or "Content-Length" not in response.headers:
            response.headers["Content-Length"] = len(body)
        response.headers.setdefault("Date", self.date_time_string())
        headers = "".join(f"{name}: {value}\r\n" for name, value in response.headers)
        self.wfile.write(f"HTTP/1.1 {response.status}\r\n{headers}\r\n".encode("latin-1") + body)


class LocalAws:
    def __init__(self) -> None:
        self.imitations: list[Imitation] = []  # the first is outermost
        self._moto = DomainDispatcherApplication(create_backend_app)
        # It would list moto's folders on every call.
        self._moto.get_backend_for_host = cache(self._moto.get_backend_for_host)  # type: ignore[method-assign]
        # moto's updates are not atomic, and the scheduling rules rely on DynamoDB's being so.
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._server = make_server("127.0.0.1", 0, self._serve, True, 1, _KeepAlive)
        self.url = f"http://127.0.0.1:{self._server.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def stop(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        self.reset()

    def reset(self) -> None:
        moto_api_backend.reset()

    def _serve(self, environ: Any, start_response: Any) -> Iterable[bytes]:
        request = Request(environ, populate_request=False)
        scope = re.search(r"/([\w-]+)/aws4_request", request.headers.get("Authorization", ""))
        operation = request.headers.get("X-Amz-Target", "").rpartition(".")[2]
        body = json.loads(request.get_data() or "{}") if operation else {}
        call = Call(scope[1] if scope else "", operation, body, request)
        return self._through(call, list(self.imitations))(environ, start_response)

    def _through(self, call: Call, imitations: list[Imitation]) -> Response:
        if imitations:
            return imitations[0](call, lambda: self._through(call, imitations[1:]))
        environ = call.request.environ
        if not call.operation:
            return Response.from_app(self._moto, environ, buffered=True)
        data = json.dumps(call.body).encode()
        environ |= {"wsgi.input": io.BytesIO(data), "CONTENT_LENGTH": str(len(data))}
        if call.service not in ("dynamodb", "glue"):
            return Response.from_app(self._moto, environ, buffered=True)
        with self._locks[call.service]:
            return Response.from_app(self._moto, environ, buffered=True)
