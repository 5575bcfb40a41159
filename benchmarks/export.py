"""Peak memory while exporting 3 million rows. Fails if the target is missed."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.large_tables import ENGINES
from benchmarks.server import measured
from tests.support.settings import config

TARGET_MB = 150


def measure(url, file):
    with tempfile.TemporaryDirectory() as folder:
        settings = config(Path(folder), {"export_dir": "."}, large={"url": str(url)})
        with measured(settings) as (assistant, peak):
            started = time.perf_counter()
            reply = assistant.call("export_query", sql="SELECT * FROM tall", file=file)
            return reply, time.perf_counter() - started, peak()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", action="append", choices=ENGINES, help="by default, all")
    parser.add_argument("--format", choices=["csv", "jsonl"], default="csv")
    options, missed = parser.parse_args(), False
    print("| Engine | Rows | File, MB | Seconds | Peak, MB |\n|---|---|---|---|---|")
    for engine in options.engine or ENGINES:
        with ENGINES[engine]() as url:
            reply, seconds, peak = measure(url, f"tall.{options.format}")
        missed |= peak >= TARGET_MB
        print(f"| {engine} | {reply['rows']:,} | {reply['bytes'] / 1e6:.0f} | {seconds:.0f} | {peak:.0f} |", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main())
