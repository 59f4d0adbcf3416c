"""Headless Chromium, driven through its DevTools pipe."""

import json
import os
import subprocess
from contextlib import contextmanager
from itertools import count

OPTIONS = [
    *("--headless", "--no-sandbox", "--disable-gpu", "--remote-debugging-pipe"),
    # Block all network requests, of the browser and of the page.
    *("--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"),
]


class Tab:
    def __init__(self, process):
        self.events = []
        self._process = process
        self._message_ids = count(1)
        self._buffer = b""
        self._session = {}
        target = self.send_command("Target.createTarget", url="about:blank")
        self._session = self.send_command("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.send_command(f"{domain}.enable")

    def send_command(self, method, **params):
        message = {"id": next(self._message_ids), "method": method, "params": params} | self._session
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (response := self._read_message()).get("id") != message["id"]:
            self.events.append(response)
        return response["result"]

    def open(self, path):
        self.events.clear()
        self.send_command("Page.navigate", url=path.as_uri())
        self.evaluate_script(
            "new Promise(done => document.readyState == 'complete' ? done() : onload = done)"
        )

    def evaluate_script(self, script):
        response = self.send_command(
            "Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True
        )
        assert "exceptionDetails" not in response
        return response["result"].get("value")

    def get_events(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def _read_message(self):
        while b"\0" not in self._buffer:
            chunk = os.read(self._process.stdout.fileno(), 2**20)
            assert chunk, "Chromium has exited"
            self._buffer += chunk
        message, self._buffer = self._buffer.split(b"\0", 1)
        return json.loads(message)


@contextmanager
def open_tab(executable, profile_directory):
    command = [
        "sh",
        "-c",
        'exec "$@" 3<&0 4>&1 >&2',
        "sh",
        executable,
        *OPTIONS,
        f"--user-data-dir={profile_directory}",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            yield Tab(process)
        finally:
            process.terminate()
