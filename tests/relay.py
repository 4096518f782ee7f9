"""A TCP relay to a PostgreSQL server, which counts round trips and can lose a commit or its answer."""

import socket
import threading
from contextlib import contextmanager, suppress


class Relay:
    def __init__(self, cluster, listener):
        self.url = cluster.url.replace(f":{cluster.port}/", f":{listener.getsockname()[1]}/")
        self.round_trips = 0
        self.lose = None  # "answer" or "commit", for the next commit only
        self.meanwhile = lambda: None
        self.held = []
        self._port, self._listener = cluster.port, listener

    def accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=(self._listener.accept()[0],), daemon=True).start()

    def _relay(self, client):
        server, muted = socket.create_connection(("127.0.0.1", self._port)), threading.Event()
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=self._answer, args=(server, client, muted), daemon=True).start()
        with client, suppress(OSError):
            while data := client.recv(1 << 20):
                self.round_trips += 1
                if data.endswith(b"COMMIT\0") and (lose := self.lose):
                    self.lose = None
                    if lose == "commit":
                        self.held.append((server, data))
                        client.shutdown(socket.SHUT_RDWR)
                        return
                    muted.set()
                server.sendall(data)
        server.close()

    def _answer(self, server, client, muted):
        with suppress(OSError):
            while (data := server.recv(1 << 20)) and not muted.is_set():
                client.sendall(data)
            if muted.is_set():
                self.meanwhile()
            client.shutdown(socket.SHUT_RDWR)


@contextmanager
def relaying(cluster):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        relay = Relay(cluster, listener)
        threading.Thread(target=relay.accept, daemon=True).start()
        try:
            yield relay
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            for server, _ in relay.held:
                server.close()
