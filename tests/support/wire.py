"""A client that writes the protocol by hand, for what a well-behaved one would never do."""

import json
import os
import subprocess
from contextlib import contextmanager

from tests.support.assistant import DBLOUPE
from tests.support.programs import PATIENCE_SECONDS


class RawClient:
    def __init__(self, process):
        self.process = process

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def send(self, method, params, number=None):
        message = {"jsonrpc": "2.0", "method": method, "params": params} | ({"id": number} if number else {})
        self.write(json.dumps(message, ensure_ascii=False).encode())

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def shake_hands(self, version="2025-06-18"):
        client = {"name": "test", "version": "1"}
        self.send("initialize", {"protocolVersion": version, "capabilities": {}, "clientInfo": client}, 1)
        answer = self.receive()["result"]
        self.send("notifications/initialized", {})
        return answer

    def start_query(self, sql, number=2):
        self.send("tools/call", {"name": "query", "arguments": {"sql": sql}}, number)


@contextmanager
def raw_client(*arguments, env=None, program=DBLOUPE):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*program, "serve", *map(str, arguments)], env=os.environ | (env or {}), **pipes) as process:
        try:
            yield RawClient(process)
            process.stdin.close()
            process.wait(PATIENCE_SECONDS)
        finally:
            process.kill()
