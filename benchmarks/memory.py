"""Peak memory while answering `SELECT *` over a very tall and a very wide table. Fails if a target is missed."""

import argparse
import sys
import time

from benchmarks.large_tables import ENGINES
from benchmarks.server import measured
from dbloupe.config.limits import Limits

TARGET_MB = 150


def measure(url, table):
    """A fresh server each time, since a peak never falls."""
    with measured(url) as (assistant, peak):
        started = time.perf_counter()
        result = assistant.raw("query", sql=f"SELECT * FROM {table}")
        seconds = time.perf_counter() - started
        assert not result.is_error, result.content[0].text
        return len(result.content[0].text.encode()), seconds, peak()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", action="append", choices=ENGINES, help="by default, all")
    missed = False
    print("| Engine | Table | Reply, bytes | Seconds | Peak, MB |\n|---|---|---|---|---|")
    for engine in parser.parse_args().engine or ENGINES:
        with ENGINES[engine]() as url:
            for table in "tall", "wide":
                size, seconds, peak = measure(url, table)
                missed |= size > Limits().max_bytes or peak >= TARGET_MB
                print(f"| {engine} | {table} | {size:,} | {seconds:.2f} | {peak:.0f} |", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main())
