"""The fake lives in this process, and so does the web server here."""

import socket
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import jwt
import pytest
import uvicorn
from anyio.from_thread import start_blocking_portal

from dbloupe import __version__
from dbloupe.model.errors import SettingsError
from dbloupe.server.http.drop_in import application
from tests.compat.hana_shop import SCHEMA, answering, rpc_error
from tests.support.assistant import profile_from
from tests.support.hana_fake.server import fake_hana
from tests.support.http_server import Endpoint
from tests.support.issuer import AUDIENCE, Issuer
from tests.support.programs import PATIENCE_SECONDS

TOKEN, SECRET = "a-static-token", "s" * 64
ROLES = '[auth.rbac]\nenabled = true\nroles_claim = "groups"\n' + "".join(
    f'{level}_role = "{level}s"\n' for level in ("read", "execute", "write", "admin")
)
TENANTS = '[auth.tenant]\nenabled = true\ntenant_claim = "org"\n'
PREFIXED = f'{TENANTS}schema_mapping = "prefix"\nprefix = "t"\n'


@pytest.fixture(scope="module")
def fake():
    with fake_hana(*SCHEMA) as fake:
        yield fake


@pytest.fixture(scope="module")
def issuer():
    with Issuer() as issuer:
        yield issuer


@contextmanager
def served(profile, web):
    server = uvicorn.Server(uvicorn.Config(application(profile, web), log_config=None, timeout_graceful_shutdown=1))

    async def serve(listener):
        async with profile:
            await server.serve([listener])

    with socket.create_server(("127.0.0.1", 0)) as listener, start_blocking_portal() as portal:
        serving = portal.start_task_soon(serve, listener)
        try:
            yield Endpoint(listener.getsockname()[1])
        finally:
            server.should_exit = True
            serving.result(PATIENCE_SECONDS)


@pytest.fixture
def listen(environment, fake, tmp_path):
    with ExitStack() as cleanup:

        def listen(toml="", *flags, seconds=60, **variables):
            environment(HANA_URL=fake.url, MCP_TRANSPORT="http", **variables)
            (tmp_path / "hana.toml").write_text(toml)
            profile = profile_from("hana", "-c", tmp_path / "hana.toml", *flags)
            return cleanup.enter_context(served(profile, replace(profile.web, request_seconds=seconds)))

        yield listen


def signed_by(issuer):
    return f'[auth.jwt]\nissuer = "{issuer.url}/"\naudience = ["other", "{AUDIENCE}"]\n'


def names(assistant, table="people"):
    return [name for (name,) in assistant.call("execute_sql", sql=f"SELECT name FROM {table}")["rows"]]


def test_with_a_token_every_route_needs_it(listen):
    server = listen(MCP_HTTP_BEARER_TOKEN=TOKEN)
    routes = {"/health": "GET", "/metrics": "GET", "/admin/reload": "POST", "/mcp": "POST"}
    assert {
        server.request(how, path, wrong).status_code for path, how in routes.items() for wrong in (None, TOKEN[:-1])
    } == {401}
    assert server.request("GET", "/health", TOKEN, {"Host": "db.internal"}).json() == {
        "status": "ok",
        "version": __version__,
    }
    reloaded = server.request("POST", "/admin/reload", TOKEN, json={"force": True})
    assert (reloaded.status_code, reloaded.json()["success"], "Restart" in reloaded.text) == (501, False, True)
    # Only within a session can a client of the handshake's era be asked.
    with server.assistant(TOKEN, mode="legacy", elicitation_callback=answering("accept", name="HR")) as assistant:
        assert assistant.call("list_tables")[0]["name"] == "PEOPLE"
    assert (
        'hdbconnect_mcp_calls_total{outcome="ok",tool="list_tables"} 1.0'
        in server.request("GET", "/metrics", TOKEN).text
    )


def test_without_a_token_only_this_machines_names_and_the_one_origin_pass(listen):
    server = listen(MCP_CORS_ORIGIN="https://app.example")

    def preflight(origin):
        asked = {
            "Origin": origin,
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "authorization",
        }
        return server.request("OPTIONS", headers=asked).headers.get("Access-Control-Allow-Origin")

    assert [preflight("https://app.example"), preflight("https://evil.example")] == ["https://app.example", None]
    headers = {"Origin": "https://app.example"}, {"Origin": "https://evil.example"}, {"Host": "evil.example"}
    assert [server.request("GET", "/health", headers=each).status_code for each in headers] == [200, 403, 421]


def test_a_request_that_never_ends_gets_408(listen):
    with socket.create_connection(("127.0.0.1", listen(seconds=0.2).port), PATIENCE_SECONDS) as client:
        accept = "Accept: application/json, text/event-stream\r\nContent-Type: application/json"
        client.sendall(f"POST /mcp HTTP/1.1\r\nHost: localhost\r\n{accept}\r\nContent-Length: 9\r\n\r\n{{".encode())
        assert client.recv(100).startswith(b"HTTP/1.1 408")


def test_which_tokens_pass(listen, issuer):
    server, now = listen(signed_by(issuer)), int(time.time())
    key_id, key = issuer.keys["RS256"]
    good = [issuer.token(), issuer.token(iss=f"{issuer.url}/"), issuer.token(exp=now - 5)]
    good.append(jwt.encode(issuer.claims(), key, "RS512", {"kid": key_id}))
    wrong = (
        {"aud": "another"},
        {"aud": None},
        {"exp": now - 90},
        {"nbf": now + 900},
        {"iss": "https://x"},
        {"sub": None},
    )
    bad = [*(issuer.token(**changes) for changes in wrong), jwt.encode(issuer.claims(), SECRET)]
    assert [server.request("GET", "/health", each).status_code for each in good + bad] == [200] * 4 + [401] * 7


def test_keys_come_from_a_secret_or_from_a_named_address(listen, issuer):
    shared = listen(f'{signed_by(issuer)}hs_secret_env = "KEY"', KEY=SECRET)
    tokens = jwt.encode(issuer.claims(), SECRET, "HS384"), issuer.token()
    assert [shared.request("GET", "/health", each).status_code for each in tokens] == [200, 401]
    named = listen(f'[auth.jwt]\nissuer = "corp"\nclient_id = "{AUDIENCE}"\njwks_uri = "{issuer.url}/keys"')
    assert named.request("GET", "/health", issuer.token(iss="corp")).status_code == 200


def test_each_level_includes_those_below_it(listen, issuer):
    server = listen(signed_by(issuer) + ROLES, "--no-read-only")
    statements = ["SELECT 1 FROM DUMMY", "CALL hr.looked_up()", "DELETE FROM notes WHERE id = 0"]
    for count, role in enumerate(["reads", "executes", "writes", "admins"], 1):
        with server.assistant(issuer.token(groups=["others", role])) as assistant:
            assert all("rows" in assistant.call("execute_sql", sql=sql) for sql in statements[:count])
            for sql in statements[count:]:
                assert rpc_error(assistant, "execute_sql", sql=sql) == (-32602, "Insufficient permissions")
    assert server.request(token=issuer.token(roles=["admins"])).status_code == 403


def test_a_tenant_has_its_own_schema_and_its_own_cache(listen, issuer):
    caching = {"MCP_CACHE_ENABLED": 1, "MCP_CACHE_BACKEND": "memory", "MCP_SCHEMA_FILTER_SCHEMAS": "hr"}
    server = listen(signed_by(issuer) + ROLES + PREFIXED, "-p1", "--schema-filter-mode=deny", **caching)
    for org in "acme", "zeta":
        with server.assistant(issuer.token(org=org, groups=["executes"])) as tenant:
            assert names(tenant) == names(tenant, f"t_{org}.people") == [f"of t_{org}"]
            assert tenant.call("list_tables") == [{"name": "PEOPLE", "table_type": "TABLE"}]
            for table in "sales.people", "sellers":
                assert (
                    rpc_error(tenant, "execute_sql", sql=f"SELECT * FROM {table}")[1] == "Schema access denied: SALES"
                )
            assert (
                rpc_error(tenant, "describe_table", schema="OWNER", table="NOTES")[1] == "Schema access denied: OWNER"
            )
    with server.assistant(issuer.token(org="acme", groups=["admins"])) as admin:
        # On the one session, which a tenant used last.
        assert admin.call("list_tables") == [{"name": "NOTES", "table_type": "TABLE"}]
        assert names(admin, "t_zeta.people") == ["of t_zeta"]
        assert rpc_error(admin, "list_tables", schema="HR")[1] == "Schema access denied: HR"
    assert {
        server.request(token=issuer.token(org=org, groups=["writes"])).status_code for org in (None, "", 'a"b')
    } == {403}


@pytest.mark.parametrize(
    ("mapping", "org", "schema"),
    [
        ("", "sales", "sales"),
        ('default_schema = "HR"', None, "hr"),
        ('schema_mapping = "suffix"\nsuffix = "acme"', "t", "t_acme"),
        ('schema_mapping = "lookup"\nlookup = { "Z Corp" = "T_ZETA" }', "Z Corp", "t_zeta"),
        ('schema_mapping = "lookup"\nlookup = { "Z Corp" = "T_ZETA" }', "hr", "hr"),
    ],
)
def test_how_a_claim_becomes_a_schema(listen, issuer, mapping, org, schema):
    server = listen(signed_by(issuer) + TENANTS + mapping)
    with server.assistant(issuer.token(org=org)) as tenant:
        assert names(tenant) == [f"of {schema}"]


def test_no_claim_leads_to_a_closed_schema_or_to_the_default_one(listen, issuer):
    blacklist = "--schema-filter-mode=deny", "--schema-filter-schemas=hr"
    server = listen(f'{signed_by(issuer)}{TENANTS}default_schema = "SALES"', *blacklist)
    assert {server.request(token=issuer.token(org=org)).status_code for org in ("sys", "hr", ["t_acme"])} == {403}


@pytest.mark.parametrize(
    ("toml", "told"),
    [
        (TENANTS, r"need \[auth.jwt\]"),
        ('[auth.jwt]\nissuer = "https://login.example"', "audience"),
        ('[auth.jwt]\nissuer = "http://login.example"\naudience = ["a"]', "https://"),
        ("[security]\nreadonly = true", "line 2: unknown key .* read_only"),
    ],
)
def test_settings_that_would_admit_too_many_stop_the_start(listen, toml, told):
    with pytest.raises(SettingsError, match=told):
        listen(toml)
