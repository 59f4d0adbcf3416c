"""mirror.py ADDRESS DIRECTORY: serve packages, printing `CLIENT PATH STATUS` for each request."""

import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_request(self, code="-", size="-"):
        sys.stdout.write(f"{self.client_address[0]} {self.path} {code}\n")
        sys.stdout.flush()

    def copyfile(self, source, outputfile):
        self.connection.sendfile(source)


class Server(ThreadingHTTPServer):
    request_queue_size = 64  # all nodes of a cluster connect concurrently


Server((sys.argv[1], 80), partial(Handler, directory=sys.argv[2])).serve_forever()
