import http.client
import json
import math
import re
import select
import socket
import socketserver
import threading
import time
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

PROJECT = Path(__file__).parents[2]
LABQ_COMMAND = ["node", PROJECT / "bin" / "labq.js"]


def eventually(probe):
    deadline = time.monotonic() + 60
    while not (answer := probe()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return answer


def request_json(cluster, path, body=None, method=None):
    headers = {"Authorization": f"Bearer {cluster.token}", "Content-Type": "application/json"}
    request = urllib.request.Request(cluster.url + path, body and json.dumps(body).encode(), headers, method=method)
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def write_files(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode())


class Proxy(ThreadingHTTPServer):
    """Stands between a client and the cluster, records requests, and spoils the answers that it is told to."""

    def __init__(self, upstream_url):
        super().__init__(("127.0.0.1", 0), Relay)
        self.upstream = upstream_url.removeprefix("http://")
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.faults = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def spoil(self, pattern, times=1, **changes):
        """Replaces an answer's `status`, `headers` or `body`, or sends only its first `cut` bytes; -1 sends nothing."""
        self.faults += [(pattern, changes)] * times

    def seen(self, pattern):
        return [request for request in self.requests if re.search(pattern, request.line)]


class Relay(BaseHTTPRequestHandler):
    def relay(self):
        line = f"{self.command} {self.path}"
        self.server.requests.append(SimpleNamespace(line=line, headers=self.headers))
        upstream = http.client.HTTPConnection(self.server.upstream)
        upstream.request(
            self.command, self.path, self.rfile.read(int(self.headers["Content-Length"] or 0)), self.headers
        )
        response = upstream.getresponse()
        answer = {"status": response.status, "headers": {}, "body": response.read(), "cut": None}
        upstream.close()
        if fault := next((fault for fault in self.server.faults if re.search(fault[0], line)), None):
            self.server.faults.remove(fault)
            answer.update(fault[1])
        if answer["cut"] == -1:
            return
        self.send_response(answer["status"])
        for name, value in {"Content-Length": len(answer["body"]), **answer["headers"]}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer["body"][: answer["cut"]])

    do_GET = do_POST = do_PUT = do_DELETE = relay  # noqa: N815

    def log_message(self, *_):
        pass


class Link(socketserver.ThreadingTCPServer):
    """Carries bytes, and so WebSockets, to the cluster. As an HTTP proxy it leads there too, whatever host is named."""

    daemon_threads = True

    def __init__(self, upstream_url):
        super().__init__(("127.0.0.1", 0), Carrier)
        self.upstream_port = int(upstream_url.rpartition(":")[2])
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.heads = []
        # Each connection is cut once it has carried this many bytes.
        self.bytes_max = math.inf
        # Connections up to this number stay open and carry nothing.
        self.silenced = 0
        # The clients' ends of the connections that are open.
        self.open = set()
        # What a request to upgrade gets in place of the cluster's answer. With b"" it hangs.
        self.upgrade_answer = None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def silence(self):
        self.silenced = len(self.heads)

    def drop(self):
        for client in list(self.open):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def seen(self, pattern):
        return [head for head in self.heads if re.search(pattern, head)]


class Carrier(socketserver.BaseRequestHandler):
    def setup(self):
        self.server.open.add(self.request)

    def finish(self):
        self.server.open.discard(self.request)

    def handle(self):
        link, client = self.server, self.request
        head = client.recv(65536)
        link.heads.append(head.decode(errors="replace"))
        number, carried = len(link.heads), 0
        if link.upgrade_answer is not None and b"Upgrade: websocket" in head:
            client.sendall(link.upgrade_answer)
            client.recv(1)
            return
        with socket.create_connection(("127.0.0.1", link.upstream_port)) as upstream, suppress(OSError):
            if head.startswith(b"CONNECT"):
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                upstream.sendall(head)
            while carried < link.bytes_max:
                source = select.select([client, upstream], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                carried += len(data)
                if number > link.silenced:
                    (upstream if source is client else client).sendall(data)
