"""The twin's blocking front to the Kubernetes client, against a server on loopback."""

import json
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice

import pytest

from clouds.kube.endpoint import Credential, Endpoint
from fleet.shared.kinds import POD
from twin.cluster.api import LISTED, Api, ApiError

PATH = "/api/v1/namespaces/team/pods/a"
BUSY = 503, {"kind": "Status", "message": "busy"}


def at(version):
    return {"metadata": {"resourceVersion": version}}


@pytest.fixture
def served():
    """An Api, a list to put the server's (status, body) replies in, and a queue of the requests that it got."""
    replies, asked = [], queue.SimpleQueue()

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            asked.put(self.path)
            code, body = replies.pop(0) if replies else BUSY
            self.send_response(code)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode() + b"\n")

        do_GET = do_PATCH = answer  # noqa: N815

    async def credential():
        return Credential()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        api = Api(Endpoint(f"http://127.0.0.1:{server.server_port}", credential))
        yield api, replies, asked
        api.close()
        server.shutdown()


def test_a_write_is_not_muster_s_and_a_refusal_names_the_request(served):
    api, replies, asked = served
    replies += [(403, {"kind": "Status", "message": "forbidden"}), (404, {"kind": "Status", "message": "none"})]
    with pytest.raises(ApiError, match=f"PATCH {PATH}: forbidden"):
        api.patch(PATH, {})
    assert asked.get() == f"{PATH}?fieldManager=muster-twin"
    assert api.get(PATH) is None


def test_closing_ends_a_call_that_is_being_retried(served):
    api, _, asked = served
    with ThreadPoolExecutor(1) as thread:
        call = thread.submit(api.get, PATH)
        asked.get()
        api.close()
        assert "the twin was stopped" in str(call.exception())
    with pytest.raises(ApiError, match="the twin was stopped"):
        api.get(PATH)


def test_a_watch_resumes_where_it_ended_and_lists_again_when_that_is_too_old(served):
    api, replies, asked = served
    events = [{"type": "BOOKMARK", "object": at("2")}, {"type": "ERROR", "object": {"code": 410, "message": "old"}}]
    replies += [(200, body) for body in (at("1"), *events, at("3"), {"type": "ADDED", "object": at("4")})]
    assert list(islice(api.follow(POD), 3)) == [(LISTED, at("1")), (LISTED, at("3")), ("ADDED", at("4"))]
    assert [asked.get().partition("resourceVersion=")[2][:1] for _ in range(5)] == ["", "1", "2", "", "3"]
