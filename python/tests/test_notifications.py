import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support import eventually

import labq


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(server.status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.status, server.url = [], 200, f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_a_webhook_is_set_tested_and_told_of_a_failure(client, receiver, capsys):
    for _ in range(2):
        client.submit("true", held=True, notify=True)
    assert capsys.readouterr().err.count("you have no webhook") == 1
    assert client.webhook() is None

    client.set_webhook(receiver.url)
    client.test_webhook()
    job = client.submit("echo oops; exit 1", notify_on="failure")
    eventually(lambda: len(receiver.bodies) == 2)
    assert receiver.bodies[1]["log"] == {"jobId": job.id, "text": "oops"}

    receiver.status = 403
    with pytest.raises(labq.LabqError, match="status 403"):
        client.test_webhook()
    assert client.webhook()["format"] == "json"
    client.remove_webhook()
    assert client.webhook() is None
