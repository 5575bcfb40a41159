"""A forwarded port through the system's ssh, so that the user's own aliases, keys and jump hosts apply."""

import re
import socket
import threading
from collections import deque
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import IO

from dbloupe.config.url import Host, Url
from dbloupe.gate.child import Child, one_at_a_time, too_slow
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoupeError, SettingsError

_LOOPBACK = "127.0.0.1"
_HOST_NAME = re.compile(r"[\w:][\w.:-]*")
_READY = "dbloupe-tunnel-ready"
# ssh's own complaint, or its end, comes within moments of the driver's.
_SECONDS_FOR_COMPLAINT = 0.3
_IN_FOREGROUND = "ForkAfterAuthentication=no"
# What OpenSSH says to that before 8.7, as in Windows 10 and macOS 12. It stays in the foreground anyway.
_TOO_OLD = "command-line: line 0: Bad configuration option: forkafterauthentication"
# These win over the user's configuration. Host keys, identities and proxies are left to it.
_OPTIONS = (
    "BatchMode=yes",
    "LogLevel=INFO",
    # ssh runs this once it has logged in and listens. Probing the port would count as a failed login on the database.
    "PermitLocalCommand=yes",
    f"LocalCommand=echo {_READY}",
    # The forwarding must live in this very process, to end with it.
    "ControlPath=none",
    _IN_FOREGROUND,
    "ClearAllForwardings=no",
    # A LocalForward of the user's own may be in use already, which is no reason to give up.
    "ExitOnForwardFailure=no",
    "ServerAliveInterval=10",
    "ServerAliveCountMax=3",
)


class Tunnel:
    """Starts ssh at the first connection, and again whenever it has ended. All sessions share it."""

    def __init__(self, via: str, url: Url, default_port: int | None, secret_variables: Collection[str]) -> None:
        host = url.hosts[0] if len(url.hosts) == 1 else Host("")
        port = host.port or default_port
        if not port or not _HOST_NAME.fullmatch(host.name):
            raise SettingsError("ssh needs a URL with one host and port to lead to, as they are seen from the ssh host")
        self._via = via
        self._target = f"[{host.name}]:{port}"
        self._url = url
        self._secret_variables = secret_variables
        self._lock = threading.Lock()
        self._ssh: _Ssh | None = None
        self._closed = False

    def entrance(self, deadline: Deadline) -> Host:
        with one_at_a_time(self._lock, deadline, f"ssh to {self._via}") as patience:
            if self._closed:
                raise LoupeError(ErrorKind.CONNECTION, "the server is shutting down")
            if self._ssh is None or self._ssh.ended:
                self._end_ssh()
                self._ssh = self._start(patience)
            with self._ssh.news:
                self._ssh.complaints.clear()
            return Host(_LOOPBACK, self._ssh.port)

    def explain(self, error: LoupeError) -> LoupeError:
        """A driver sees only that a local port closed on it. ssh knows why."""
        if ssh := self._ssh:
            with ssh.news:
                ssh.news.wait_for(lambda: ssh.ended or ssh.complaints, _SECONDS_FOR_COMPLAINT)
            if said := ssh.said():
                return LoupeError(error.kind, f"ssh to {self._via} could not reach {self._target}: {said}")
        return error

    @property
    def broken(self) -> bool:
        return self._ssh is not None and self._ssh.ended

    def close(self) -> None:
        self._closed = True
        self._end_ssh()

    def _end_ssh(self) -> None:
        if ssh := self._ssh:
            ssh.child.end()

    def _start(self, patience: Deadline, options: Sequence[str] = _OPTIONS) -> "_Ssh":
        try:
            # Kept from the start, so that `close` also ends an ssh that is still logging in.
            self._ssh = ssh = _Ssh(self._via, self._target, options, self._url, self._secret_variables)
        except OSError:
            message = "ssh cannot be found or run"
            raise LoupeError(ErrorKind.CONNECTION, message, "Install OpenSSH's client, and put it on PATH.") from None
        with ssh.news:
            answered = ssh.news.wait_for(lambda: ssh.ready or ssh.ended, patience.seconds_left)
        # If another program took the port first, the password must not be sent there.
        if ssh.ready and not ssh.lost_port:
            return ssh
        self._ssh = None
        ssh.child.end()
        if not answered:
            raise too_slow(f"ssh to {self._via}")
        if _IN_FOREGROUND in options and _TOO_OLD in ssh.said():
            return self._start(patience, [option for option in options if option != _IN_FOREGROUND])
        advice = f"The owner can check that `ssh {self._via}` logs in without asking anything."
        raise LoupeError(ErrorKind.CONNECTION, f"ssh to {self._via} failed: {ssh.said() or 'it ended'}", advice)


class _Ssh:
    """One run of ssh."""

    def __init__(
        self, via: str, target: str, options: Sequence[str], url: Url, secret_variables: Collection[str]
    ) -> None:
        with socket.create_server((_LOOPBACK, 0)) as probe:
            self.port: int = probe.getsockname()[1]
        self.ready = self.ended = self.lost_port = False
        self.complaints: deque[str] = deque(maxlen=4)
        self.news = threading.Condition()
        flags = [f"-o{option}" for option in options]
        command = ["ssh", "-N", *flags, "-L", f"{_LOOPBACK}:{self.port}:{target}", "--", via]
        self.child = Child(command, url.folder, self._listen, with_stderr=True, without_variables=secret_variables)

    def said(self) -> str:
        with self.news:
            return " ".join(self.complaints)

    def _listen(self, output: IO[bytes]) -> None:
        with suppress(OSError):
            while raw := output.readline(1000):
                line = raw.decode(errors="replace").strip()
                with self.news:
                    self.lost_port |= line.endswith(f"cannot listen to port: {self.port}")
                    if line == _READY:
                        self.ready = True
                    elif line:
                        self.complaints.append(line)
                    self.news.notify_all()
        with self.news:
            self.ended = True
            self.news.notify_all()
