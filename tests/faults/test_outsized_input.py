"""Input that is far too deep or too large is refused by a server that has little memory to spare."""

import json
import re
import resource
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.assistant import DBLOUPE
from tests.support.http_server import over_http
from tests.support.programs import PATIENCE_SECONDS
from tests.support.wire import raw_client

MEGABYTE = 1_000_000
# Less than the large message, so that a server which holds it whole fails.
SPARE_BYTES = 90 * MEGABYTE
PARSE_ERROR, INVALID_REQUEST, TOO_LARGE = -32700, -32600, 413


def cap_memory(pid):
    in_use = int(re.search(r"VmData:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024
    resource.prlimit(pid, resource.RLIMIT_DATA, (in_use + SPARE_BYTES,) * 2)


def query(sql="SELECT 1", params="{}"):
    """`params` is JSON already, since no library would write some of it."""
    call = f'{{"name":"query","arguments":{{"sql":{json.dumps(sql)},"params":{params}}}}}'
    return f'{{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{call}}}'.encode()


def verdict(response):
    """The protocol's error code, or else the tool's reply."""
    return response["error"]["code"] if "error" in response else json.loads(response["result"]["content"][0]["text"])


@contextmanager
def on_stdio(url):
    with raw_client(url) as client:

        def ask(message):
            client.write(message)
            return verdict(client.receive())

        client.shake_hands()
        yield ask, client.process


@contextmanager
def on_http(url):
    with over_http(url) as server:

        def ask(message):
            # With no length declared, the server has to count for itself.
            pieces = (message[start : start + MEGABYTE] for start in range(0, len(message), MEGABYTE))
            response = server.request(content=pieces)
            if response.status_code == TOO_LARGE:
                return TOO_LARGE
            return verdict(json.loads(response.text.rpartition("data: ")[2]))

        yield ask, server.process


@pytest.fixture(scope="module", params=[on_stdio, on_http])
def refusal_of(request, postgres):
    """The code or kind of a message's refusal, once the server has shown that it lives on."""
    with request.param(postgres.new_database().url) as (ask, process):
        assert ask(query())["rows"] == [[1]]
        cap_memory(process.pid)

        def refusal_of(message):
            answer = ask(message)
            assert ask(query())["rows"] == [[1]]
            return answer if isinstance(answer, int) else answer.get("error")

        yield refusal_of


def nested(depth):
    return '{"a":' + "[" * depth + "]" * depth + "}"


def test_a_message_of_100_megabytes_is_refused(refusal_of):
    message = query("SELECT '#'").replace(b"#", b"x" * (100 * MEGABYTE))
    assert refusal_of(message) in {INVALID_REQUEST, TOO_LARGE}


def test_a_million_parameters_are_refused(refusal_of):
    params = '{"p' + '":0,"p'.join(map(str, range(1_000_000))) + '":0}'
    assert refusal_of(query(params=params)) in {INVALID_REQUEST, TOO_LARGE}


def test_too_many_parameters_are_refused_where_the_message_is_small_enough(refusal_of):
    assert refusal_of(query(params=json.dumps({f"p{number}": 0 for number in range(40_000)}))) == "invalid_argument"


@pytest.mark.parametrize("value", ["0", "{}"])
def test_a_million_values_in_one_parameter_are_refused(refusal_of, value):
    params = '{"a":[' + ",".join([value] * 1_000_000) + "]}"
    assert refusal_of(query("SELECT 1 = ANY(:a)", params)) in {INVALID_REQUEST, TOO_LARGE}


def test_nesting_that_can_be_parsed_but_not_bound_is_refused(refusal_of):
    assert refusal_of(query("SELECT :a", json.dumps(nested(800)))) == "invalid_argument"


@pytest.mark.parametrize("opening", ["(", "[", "f(", "(SELECT ", "(WITH a AS ("])
def test_deeply_nested_sql_is_refused(refusal_of, opening):
    assert refusal_of(query("SELECT " + opening * 5000)) == "invalid_argument"


def test_deeply_nested_arguments_are_refused_as_json_and_as_text(refusal_of):
    assert refusal_of(query(params=nested(100_000))) == PARSE_ERROR
    assert refusal_of(query(params=json.dumps(nested(100_000)))) == "invalid_argument"


@pytest.mark.parametrize("text", ["a = " + "{a = [" * 100_000, "a." * 400_000 + "a = 1"], ids=["values", "keys"])
def test_deeply_nested_settings_stop_the_start(tmp_path, text):
    (file := tmp_path / "dbloupe.toml").write_text(text)
    command = ["prlimit", f"--data={300 * MEGABYTE}", *DBLOUPE, "serve", f"--config={file}"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert (done.returncode > 0, "nested too deeply" in done.stderr) == (True, True), done.stderr
