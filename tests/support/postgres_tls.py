"""A real PostgreSQL that offers TLS."""

import shutil
from contextlib import contextmanager

from tests.support.certificates import make_certificates
from tests.support.postgres import PostgresServer
from tests.support.programs import server_folder

IS_ENCRYPTED = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


@contextmanager
def postgres_with_tls(make=make_certificates):
    """The server and its certificates. It also accepts a client's certificate from the same authority."""
    with server_folder() as folder:
        made = make(folder)
        made.key.chmod(0o600)
        shutil.chown(made.key, folder.stat().st_uid)
        files = {"ssl_cert_file": made.certificate, "ssl_key_file": made.key, "ssl_ca_file": made.authority}
        with PostgresServer({"ssl": "on", **files}) as server:
            yield server, made
