"""What the `trino` client and `requests` do when left to themselves. These need no Trino."""

import socket
import ssl
import threading
from contextlib import closing

import trustme

from dbloupe.config.url import parse_url
from dbloupe.engines import Deadline, Login
from dbloupe.engines.trino.options import read_options
from dbloupe.engines.trino.query import Query
from dbloupe.engines.trino.transport import Transport
from tests.support.http_fake import HttpFake, Reply
from tests.support.programs import PATIENCE_SECONDS

SETTING = {
    "X-Trino-Set-Role": "hive=ROLE%7Badmin%7D",
    "X-Trino-Added-Prepare": "kept=SELECT+1",
    "X-Trino-Set-Authorization-User": "admin",
}


class FakeTrino(HttpFake):
    """Answers in two pages, the first of which changes the client's session."""

    def answer(self, request):
        page = {"id": "1", "stats": {}, "infoUri": "/"}
        return Reply.of(page | {"nextUri": "/2"}, **SETTING) if request.method == "POST" else Reply.of(page)


def test_nothing_that_a_statement_sets_reaches_the_next():
    with FakeTrino() as fake:
        options = read_options(parse_url(f"trino://me@127.0.0.1:{fake.port}?tls=false"))
        with closing(Transport(options, Login(Deadline(60)))) as transport:
            for _ in range(2):
                Query(transport, options, Deadline(60), None).start("SELECT 1")
    first, second = (dict(request.headers) for request in fake.requests if request.method == "POST")
    assert (second.keys(), second["X-Trino-User"]) == (first.keys(), "me")


def answer_through_a_tunnel(listener, context):
    """A proxy that takes one CONNECT, and then plays the server itself."""
    client, _ = listener.accept()
    client.recv(65536)
    client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
    with context.wrap_socket(client, server_side=True) as server:
        server.recv(65536)
        server.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")


def test_the_systems_authorities_are_trusted_through_a_proxy_too(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("trino.invalid").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{listener.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        threading.Thread(target=answer_through_a_tunnel, args=(listener, context), daemon=True).start()
        options = read_options(parse_url("trino://me@trino.invalid"))
        with closing(Transport(options, Login(Deadline(60)))) as transport:
            assert transport.send("GET", "/", None, {}, PATIENCE_SECONDS).text == "ok"
