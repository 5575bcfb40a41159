"""SQLite files, made and changed past dbloupe."""

import sqlite3
from contextlib import closing


def run_script(file, script):
    with closing(sqlite3.connect(file)) as database:
        database.executescript(script)
    return file
