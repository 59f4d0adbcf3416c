"""A loopback HTTP server that routes and records JSON requests, with fault injection."""

import json
import re
import threading
import traceback
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

UNLIMITED = float("inf")


@dataclass
class Request:
    method: str
    origin: str
    path: str
    query: dict
    headers: object
    body: object

    def match_pattern(self, pattern):
        return re.fullmatch(pattern, f"{self.method} {self.path}")

    def build_next_query(self, marker):
        return urlencode(self.query | {"marker": marker})

    def build_next_link(self, marker):
        return {"rel": "next", "href": f"{self.origin}{self.path}?{self.build_next_query(marker)}"}


class HttpError(Exception):
    """An error response. The arguments are the status, the body and, optionally, headers."""


@dataclass
class Fault:
    pattern: str
    reply: tuple
    times: float
    takes_effect: bool
    hit_count: int = 0


def get_page(request, items, size):
    """Return the page after the request's marker, and the next marker. Even a last page has one if full."""
    ids = [item["id"] for item in items]
    start = ids.index(request.query["marker"]) + 1 if "marker" in request.query else 0
    page = items[start : start + size]
    return page, page[-1]["id"] if len(page) == size else None


class FakeHttpServer:
    def __init__(self):
        self.routes = {}
        self.requests = []
        self.internal_errors = []
        self._faults = []
        self._callbacks = {}
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.fake_server = self
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.005], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def inject_fault(self, pattern, status, body=None, headers=None, *, times=UNLIMITED, takes_effect=False):
        """Fail the requests that match `pattern`, by default with a proxy's HTML error page.

        With `status` None, close the connection. With `takes_effect`, execute the request first.
        """
        page = f"<html><body><h1>{status} Trouble</h1>\nThe service is not available.\n</body></html>"
        fault = Fault(pattern, (status, body or page, headers), times, takes_effect)
        self._faults.append(fault)
        return fault

    def run_after(self, pattern, action):
        """Call `action` once, after the next request that matches `pattern`."""
        self._callbacks[pattern] = action

    def clear_faults(self):
        self._faults.clear()

    def get_requests(self, pattern):
        return [request for request in self.requests if request.match_pattern(pattern)]

    def handle_request(self, request):
        with self._lock:
            self.requests.append(request)
            for fault in self._faults:
                if fault.hit_count < fault.times and request.match_pattern(fault.pattern):
                    fault.hit_count += 1
                    if fault.takes_effect:
                        self._dispatch_request(request)
                    return fault.reply
            reply = self._dispatch_request(request)
            for pattern in [*filter(request.match_pattern, self._callbacks)]:
                self._callbacks.pop(pattern)()
            return reply

    def _dispatch_request(self, request):
        try:
            for pattern, handler in self.routes.items():
                if match := request.match_pattern(pattern):
                    return handler(request, *match.groups())
            raise NotImplementedError(f"{request.method} {request.path}")
        except HttpError as error:
            return error.args
        except Exception:
            self.internal_errors.append(traceback.format_exc())
            return 418, "Internal error in the fake cloud."


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve_request(self):
        fake_server = self.server.fake_server
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        query = dict(parse_qsl(url.query))
        self._send_reply(
            *fake_server.handle_request(
                Request(self.command, fake_server.origin, url.path.rstrip("/"), query, self.headers, body)
            )
        )

    do_GET = do_POST = do_PUT = do_DELETE = serve_request  # noqa: N815

    def _send_reply(self, status, body="", headers=None):
        if status is None:
            self.close_connection = True
            return
        is_html = isinstance(body, str)
        content = (body if is_html else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if is_html else "application/json")
        self.send_header("Content-Length", str(len(content)))
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
