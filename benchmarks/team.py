"""200 clients of 20 tenants on two replicas behind nginx, and then the loss of one. Fails if a target is missed."""

import argparse
import asyncio
import json
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.http_server import behind_nginx, over_http
from tests.support.issuer import Issuer
from tests.support.postgres import PostgresServer
from tests.support.settings import config

TENANTS, CLIENTS, ORDERS = 20, 200, 1000
AFTER_KILL_SECONDS = 20
FLAT_GROWTH = 1.05

_TENANT = """CREATE SCHEMA t_{0}; CREATE ROLE r_{0}; GRANT USAGE ON SCHEMA t_{0} TO r_{0};
    CREATE TABLE t_{0}.orders AS SELECT n AS id, '{0}' AS owner FROM generate_series(1, {1}) n;
    ALTER TABLE t_{0}.orders ADD PRIMARY KEY (id); GRANT SELECT ON t_{0}.orders TO r_{0};"""
_QUESTION = "SELECT owner, id FROM orders WHERE id >= :id ORDER BY id LIMIT 20"


@dataclass(frozen=True, slots=True)
class Call:
    started: float
    ended: float
    outcome: str


async def ask(client, tenant, order):
    try:
        result = await client.call_tool("query", {"sql": _QUESTION, "params": {"id": order}})
    except Exception:
        return "lost"
    reply = json.loads(result.content[0].text)
    if result.is_error:
        return reply["error"]
    if {owner for owner, _ in reply["rows"]} != {tenant}:
        return "foreign"
    return "cached" if "age_seconds" in reply else "fresh"


async def keep_asking(endpoint, issuer, number, calls, stop):
    """Every tenant sends the same text, so a cache that mixed them up would show. Half the calls are repeats."""
    tenant, chance = str(number % TENANTS), random.Random(number)
    async with endpoint.client(issuer.token(sub=f"person{number}", tenant=tenant)) as client:
        while not stop.is_set():
            order, started = chance.choice([1, chance.randint(1, ORDERS)]), time.monotonic()
            outcome = await ask(client, tenant, order)
            calls.append(Call(started, time.monotonic(), outcome))


async def load(endpoint, issuer, replicas, minutes):
    calls, memory, stop = [], [], asyncio.Event()
    async with asyncio.TaskGroup() as clients:
        for number in range(CLIENTS):
            clients.create_task(keep_asking(endpoint, issuer, number, calls, stop))
        for _ in range(minutes):
            await asyncio.sleep(60)
            memory.append([psutil.Process(each.process.pid).memory_info().rss / 1e6 for each in replicas])
        busiest = max(replicas, key=lambda each: psutil.Process(each.process.pid).num_fds()).process
        busiest.kill()
        busiest.wait()
        killed = time.monotonic()
        await asyncio.sleep(AFTER_KILL_SECONDS)
        stop.set()
    return calls, memory, killed


def report(calls, memory, killed):
    """Whether every target was met."""
    steady = [call for call in calls if call.ended < killed]
    phases = {
        "With two replicas": steady,
        "In flight at the kill": [call for call in calls if call.started < killed <= call.ended],
        "Begun after it": [call for call in calls if call.started >= killed],
    }
    before, in_flight, after = outcomes = [Counter(call.outcome for call in each) for each in phases.values()]
    for phase, counts in zip(phases, outcomes, strict=True):
        print(f"{phase}: {dict(counts)}")
    percentiles = statistics.quantiles([1000 * (call.ended - call.started) for call in steady], n=100)
    rate = len(steady) / (killed - min(call.started for call in steady))
    print(f"{rate:.0f} calls a second, p50 {percentiles[49]:.0f} ms, p99 {percentiles[98]:.0f} ms")
    replicas = list(zip(*memory, strict=True))
    for minutes in replicas:
        print("MB after each minute:", *(f"{each:.0f}" for each in minutes))
    # The first two minutes fill the caches.
    is_flat = all(minutes[-1] <= FLAT_GROWTH * max(minutes[:2]) for minutes in replicas)
    allowed = {"fresh", "cached", "busy"}
    return is_flat and bool(after) and set(before + after) <= allowed and set(in_flight) <= {*allowed, "lost"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=10)
    minutes = parser.parse_args().minutes
    with ExitStack() as stack:
        server, issuer = stack.enter_context(PostgresServer()), stack.enter_context(Issuer())
        database = server.new_database("".join(_TENANT.format(number, ORDERS) for number in range(TENANTS)))
        shop = {"url": database.url, "tenant_schema": "t_{tenant}", "tenant_role": "r_{tenant}", "cache_seconds": 30}
        settings = config(
            Path(stack.enter_context(tempfile.TemporaryDirectory())), {"auth": issuer.settings}, shop=shop
        )
        replicas = [stack.enter_context(over_http(settings)) for _ in range(2)]
        endpoint = stack.enter_context(behind_nginx(*replicas))
        return not report(*asyncio.run(load(endpoint, issuer, replicas, minutes)))


if __name__ == "__main__":
    sys.exit(main())
