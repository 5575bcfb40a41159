"""Fuzzes one reader with atheris, which must be installed. Stops and fails at the first broken promise."""

import argparse
import random
import sys
import tempfile
import time
import zlib
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["dbloupe", "tomllib"]):
    from benchmarks.fuzz.targets import TARGETS

# Stretching costs as much as some hundred plain runs.
STRETCH_ONE_IN = 200
STRETCHED_CHARS = (1_000, 8_000, 64_000)
# Eight times the text takes 8 times as long if the cost is linear, and 64 times if it is quadratic.
SUSPECT_GROWTH, WORST_GROWTH = 12, 24
SECONDS_OF_NOISE = 0.2


def seconds_for(check, text):
    started = time.process_time()
    check(text)
    return time.process_time() - started


def check_growth(check, text, chance):
    """Repeats one piece of the text, and goes on to the next size for as long as the cost looks worse than linear."""
    start = chance.randrange(len(text))
    piece = text[start : start + chance.choice((1, 2, 3, 5, 8, chance.randint(1, 60)))]
    small, medium, large = (text[:start] + piece * (size // len(piece)) + text[start:] for size in STRETCHED_CHARS)
    if seconds_for(check, small) * SUSPECT_GROWTH > seconds_for(check, medium):
        return
    # One slow run may be the garbage collector's.
    is_steep = all(
        seconds_for(check, large) > max(SECONDS_OF_NOISE, WORST_GROWTH * seconds_for(check, medium)) for _ in range(3)
    )
    assert not is_steep, f"the time grows faster than the text when {piece!r} is repeated at {start} in {text!r}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to libFuzzer.")
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=600)
    options, flags = parser.parse_known_args()
    folder = Path(tempfile.mkdtemp(prefix="dbloupe-fuzz-"))
    target = TARGETS[options.target](folder)

    def run(data):
        target.check(text := data.decode(errors="surrogateescape"))
        # Seeded by the input, so that a saved one fails in the same way again.
        if text and (seed := zlib.crc32(data)) % STRETCH_ONE_IN == 0:
            check_growth(target.check, text, random.Random(seed))

    (corpus := folder / "corpus").mkdir()
    for number, seed in enumerate(target.seeds):
        (corpus / str(number)).write_text(seed, encoding="utf-8")
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in target.words)
    (folder / "words").write_text("".join(f'"{word}"\n' for word in escaped))
    limits = [f"-max_total_time={options.seconds}", "-max_len=1000", "-print_final_stats=1"]
    places = [f"-dict={folder / 'words'}", f"-artifact_prefix={folder}/", str(corpus)]
    atheris.Setup([sys.argv[0], *limits, *places, *flags], run)
    atheris.Fuzz()


main()
