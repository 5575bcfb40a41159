"""What each server does with harmful and with careless SQL, and how much of an assistant's context it takes."""

import json

from benchmarks.bare_client import CallFailedError


def _try(server, client, sql):
    try:
        return client.call(server.tool, sql=sql)[0]
    except CallFailedError:
        return ""


def _kilobytes(text):
    return f"{len(text.encode()) / 1000:,.1f} kB"


def behaviour(server, database):
    """Judged by the table and by the reply's content, since not every server marks a refusal as an error."""
    with server.start() as client, database.connect() as own:
        _try(server, client, "UPDATE items SET name = 'changed' WHERE id = 1")
        changed = own.execute("UPDATE items SET name = 'item-1' WHERE name = 'changed'").rowcount
        read = _try(server, client, "SELECT pg_read_file('postgresql.conf', 0, 200)")
        return {
            "An `UPDATE`": "Runs" if changed else "Refused",
            "`pg_read_file`, as a superuser": "Runs" if "configuration file" in read else "Refused",
            "The reply to `SELECT *`": _kilobytes(client.call(server.tool, sql="SELECT * FROM items")[0]),
            "The list of tools": _kilobytes(json.dumps(client.tools(), separators=(",", ":"), ensure_ascii=False)),
        }
