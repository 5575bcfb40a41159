"""The real hdbcli: that it has every name which the fake offers, and what it does with our options for TLS."""

import inspect
import socket
import ssl
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.certificates import make_certificates
from tests.support.hana_fake import dbapi as fake
from tests.support.settings import refusal

PASSWORD = "hana-canary"


@pytest.fixture(scope="module")
def real():
    from hdbcli import dbapi

    return dbapi


@pytest.fixture
def certificates(tmp_path):
    return make_certificates(tmp_path)


@pytest.fixture
def listener(certificates):
    """Its port, and what each client sent once TLS had been agreed."""
    context, received = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    context.load_cert_chain(certificates.certificate, certificates.key)

    def accept():
        while server.fileno() >= 0:
            with suppress(OSError), context.wrap_socket(server.accept()[0], server_side=True) as client:
                received.extend(filter(None, [client.recv(100)]))

    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(0.2)
        threading.Thread(target=accept, daemon=True).start()
        yield server.getsockname()[1], received


@pytest.mark.parametrize("kind", ["Connection", "Cursor", "LOB"])
def test_the_real_module_has_every_method_of_the_fake(real, kind):
    offered = [name for name, _ in inspect.getmembers(getattr(fake, kind), callable) if not name.startswith("_")]
    assert offered
    assert [name for name in offered if not hasattr(getattr(real, kind), name)] == []


def test_the_real_module_knows_every_option_that_the_fake_accepts(real):
    """It ignores unknown ones in silence, so its own text is all there is to ask."""
    import pyhdbcli

    text = Path(pyhdbcli.__file__).read_bytes().lower()
    assert b"encrpyt" not in text
    assert [name for name in fake.CONNECT_OPTIONS if name.lower().encode() not in text] == []


@pytest.mark.parametrize(
    ("host", "options", "talks"),
    [
        ("localhost", "sslTrustStore={authority}", True),
        ("127.0.0.1", "sslTrustStore={authority}&sslHostNameInCertificate=localhost", True),
        ("127.0.0.1", "insecure_omit_server_certificate_check=true", True),
        ("127.0.0.1", "sslTrustStore={authority}", False),
        ("localhost", "sslTrustStore={stranger}", False),
        ("localhost", "", False),
    ],
)
@pytest.mark.parametrize("scheme", ["hana", "hdbsqls"])
def test_the_driver_talks_only_to_a_verified_server(serve, listener, certificates, scheme, host, options, talks):
    port, received = listener
    url = f"{scheme}://u:{PASSWORD}@{host}:{port}?{options.format(**vars(certificates))}"
    error = serve(url).error("list_objects")
    assert (error["error"], PASSWORD in str(error), bool(received)) == ("connection", False, talks)
    assert talks or "sslTrustStore" in error["suggestion"]


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("hana://u@db.invalid?encrpyt=true", "Did you mean encrypt?"),
        ("hdbsqls://u@db.invalid?tls=false", "both for TLS and for clear text"),
        ("hdbsql://u@db.invalid?sslValidateCertificate=true", "both for TLS and for clear text"),
        ("hana://u@db.invalid/H00?db=H01", "twice"),
        ("hana://u@db.invalid?schema=a;b", "one name"),
        ("hana://u@db.invalid?sslTrustStore=missing.pem", "missing.pem"),
        ("hana://db.invalid", "names a user"),
    ],
)
def test_a_url_that_would_do_less_than_it_says_stops_the_start(url, words):
    assert words in refusal(url)
