"""A loopback TCP proxy that a test can silence or cut."""

import socket
import threading
import time
from contextlib import suppress


class Proxy:
    """With no `target_port` it accepts connections and never answers. `lag` holds back each packet's last byte."""

    def __init__(self, target_port=None, lag=0):
        self._target_port = target_port
        self._lag = lag
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self._silenced = set()
        self.port = self._listener.getsockname()[1]
        self.accepted = 0
        # Once the client has sent these bytes, the server gets them and the client gets a disconnect.
        self.cut_after = None

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *failure):
        self._sockets.append(self._listener)
        self.cut()

    def silence(self):
        """The connections open now swallow everything, as behind a firewall that forgot them. New ones work."""
        self._silenced.update(self._sockets)

    def cut(self):
        while self._sockets:
            with self._sockets.pop() as open_socket, suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.accepted += 1
                self._sockets.append(client)
                if self._target_port:
                    self._sockets.append(server := socket.create_connection(("127.0.0.1", self._target_port)))
                    for ends in (client, server), (server, client):
                        threading.Thread(target=self._forward, args=ends, daemon=True).start()

    def _forward(self, source, destination):
        with suppress(OSError):
            while data := source.recv(65536):
                if source in self._silenced:
                    continue
                if self.cut_after and self.cut_after in data:
                    self._silenced.add(destination)
                    destination.sendall(data)
                    source.shutdown(socket.SHUT_RDWR)
                    return
                if self._lag:
                    destination.sendall(data[:-1])
                    time.sleep(self._lag)
                destination.sendall(data[-1:] if self._lag else data)
            if source not in self._silenced:
                destination.shutdown(socket.SHUT_WR)
