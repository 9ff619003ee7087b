import http.client
import json
import re
import threading
import time
import urllib.request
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


def request_json(cluster, path, body=None):
    headers = {"Authorization": f"Bearer {cluster.token}", "Content-Type": "application/json"}
    request = urllib.request.Request(cluster.url + path, body and json.dumps(body).encode(), headers)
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
