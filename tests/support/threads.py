"""Seeing whether an engine that runs inside this process is at work."""

import sys
import threading
import traceback


def worker_threads():
    return {thread for thread in threading.enumerate() if thread.name == "dbloupe-worker"}


def a_worker_is_inside(package):
    """Whether one of the gate's threads is in code of `package`, such as "engines/sqlite"."""
    frames = sys._current_frames()
    return any(
        package in frame.f_code.co_filename.replace("\\", "/")
        for thread in worker_threads()
        if thread.ident in frames
        for frame, _ in traceback.walk_stack(frames[thread.ident])
    )
