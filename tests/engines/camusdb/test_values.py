import json

import pytest

from tests.support.assistant import in_process
from tests.support.camusdb_fake.server import CamusDBFake
from tests.support.http_fake import answering


@pytest.fixture(scope="module")
def fake():
    with CamusDBFake() as fake:
        yield fake


@pytest.fixture(scope="module")
def assistant(fake):
    with in_process(fake.url()) as assistant:
        assistant.rows("SELECT 1")
        yield assistant


@pytest.mark.parametrize(
    ("column", "cell", "value"),
    [
        ({"type": 1}, '"507f1f77bcf86cd799439011"', "507f1f77bcf86cd799439011"),
        ({"type": 2}, "9007199254740993", "9007199254740993"),
        ({"type": 5}, '"-Infinity"', "-Infinity"),
        ({"type": 5}, "2", 2.0),
        ({"type": 7}, '"AP8="', "0x00ff"),
        ({"type": 8}, "639091296000000000", "2026-03-15"),
        ({"type": 9}, "639091296000000001", "2026-03-15T00:00:00.0000001Z"),
        ({"type": 9}, "639091296100000000", "2026-03-15T00:00:10Z"),
        ({"type": 10, "elementType": 8}, "[639091296000000000, null]", ["2026-03-15", None]),
        ({"type": 11}, "[6128981282234515924, -6406858213580079104]", "550e8400-e29b-41d4-a716-446655440000"),
        ({"type": 3}, "[6128981282234515924, -6406858213580079104]", "550e8400-e29b-41d4-a716-446655440000"),
        ({"type": 12}, '"12345678901234567890.120"', "12345678901234567890.120"),
        ({"type": 13}, '{"n":12345678901234567890.12}', '{"n":12345678901234567890.12}'),
        ({"type": 13, "jsonbAsText": True}, '"[1.10]"', "[1.10]"),
        ({"type": 99, "new": 1}, '"of a later server"', "of a later server"),
    ],
)
def test_a_cell_as_the_protocol_sends_it_is_exact(assistant, fake, column, cell, value):
    header = json.dumps({"status": "ok", "columns": [{"name": "x", **column}]})
    stream = f'{header}\n[{cell}]\n{{"status":"ok","total":1}}\n'.encode()
    fake.inject(answering(200, stream), lambda request: b"SELECT" in request.body)
    [[read]] = assistant.rows("SELECT x FROM t")
    assert (read, type(read)) == (value, type(value))


@pytest.mark.parametrize(
    ("value", "back"),
    [
        *[(each, each) for each in (None, True, -5, 1.5, "a'b\\\n한", [1, None], ["a"])],
        (2**63, str(2**63)),
        ([1, 2.5], [1.0, 2.5]),
        ({"a": [1]}, '{"a":[1]}'),
    ],
)
def test_a_parameter_travels_with_its_type(assistant, value, back):
    assert assistant.rows("SELECT :v AS v", v=value) == [[back]]


def test_a_list_of_mixed_types_and_a_placeholder_of_the_servers_own_kind_are_named(assistant):
    assert "must all be" in assistant.error("query", sql="SELECT :v", params={"v": [1, "a"]})["message"]
    assert assistant.error("query", sql="SELECT @id")["suggestion"] == "Write :id and give its value in params."
