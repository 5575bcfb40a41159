"""The makers' local server, which serves a part of Hrana 2 on their Rust engine."""

from contextlib import contextmanager
from dataclasses import dataclass

import httpx2

from tests.support.node import installed
from tests.support.programs import PATIENCE_SECONDS, free_port, running, server_folder


@dataclass(frozen=True)
class HranaDatabase:
    http: httpx2.Client
    url: str
    base_url: str

    def run(self, *statements):
        """The rows of the last statement, in the protocol's own form."""
        requests = [{"type": "execute", "stmt": {"sql": sql}} for sql in statements]
        results = self.http.post(f"{self.base_url}/v2/pipeline", json={"requests": requests}).json()["results"]
        assert all(result["type"] == "ok" for result in results), results
        return results[-1]["response"]["result"]["rows"]


@contextmanager
def tursodb(*statements):
    # The package's own launcher would not pass on the signal that ends the server.
    program, port = installed("@tursodatabase/cli-*/tursodb"), free_port()
    with (
        server_folder() as folder,
        running([program, folder / "app.db", "--sync-server", f"127.0.0.1:{port}"], port, folder / "log", cwd=folder),
        httpx2.Client(trust_env=False, timeout=PATIENCE_SECONDS) as http,
    ):
        database = HranaDatabase(http, f"libsql://127.0.0.1:{port}?tls=false", f"http://127.0.0.1:{port}")
        database.run(*statements, "SELECT 1")
        yield database
