"""api.py MODULE PORT: serve an OpenStack WSGI application on loopback. The wheels have no command for it."""

import importlib
import sys

from gunicorn.app.base import BaseApplication

module, port = sys.argv[1:]
del sys.argv[1:]  # oslo.config parses sys.argv when the application is imported


class Server(BaseApplication):
    def load_config(self):
        self.cfg.set("bind", f"127.0.0.1:{port}")
        self.cfg.set("threads", 8)
        self.cfg.set("timeout", 300)
        self.cfg.set("keepalive", 0)  # the default of 2 s resets clients that poll every 2 s

    def load(self):
        return importlib.import_module(module).application


Server().run()
