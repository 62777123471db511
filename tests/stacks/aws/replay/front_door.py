"""An EKS endpoint before a twin: a caller is whoever signed its token, with the rights of that role's access entry."""

import http.client
import ssl
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class FrontDoor(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, twin, groups_of):
        """`groups_of(token)` gives a user's groups, or None for one that is not let in."""
        super().__init__(("127.0.0.1", 0), _Handler)
        workspace, self.groups_of = twin.workspace, groups_of
        self.url, self.authority = f"https://127.0.0.1:{self.server_port}", workspace.authority.certificate.read_text()
        pair = workspace.authority.issue(workspace.home("front-door"), "front-door")
        serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        serving.load_cert_chain(pair.certificate, pair.key)
        self.socket = serving.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        tls = ssl.create_default_context(cadata=self.authority)
        tls.load_cert_chain(workspace.administrator.certificate, workspace.administrator.key)
        self.connect = lambda: http.client.HTTPSConnection(urlsplit(workspace.server).netloc, context=tls)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        groups = self.server.groups_of(self.headers.get("Authorization", "").removeprefix("Bearer "))
        if groups is None:
            self.send_error(401)
            return
        # A client that has seen enough of a watch hangs up.
        with closing(self.server.connect()) as twin, suppress(OSError, http.client.HTTPException):
            twin.putrequest(self.command, self.path)
            passed_on = [
                (name, self.headers[name]) for name in ("Accept", "Content-Type", "User-Agent") if name in self.headers
            ]
            identity = [("Impersonate-User", "role"), *(("Impersonate-Group", group) for group in groups)]
            for header in (*passed_on, *identity, ("Content-Length", len(body))):
                twin.putheader(*header)
            twin.endheaders(body)
            reply = twin.getresponse()
            self.send_response(reply.status)
            for name in ("Content-Type", "Content-Length", "Retry-After"):
                if name in reply.headers:
                    self.send_header(name, reply.headers[name])
            self.end_headers()
            while chunk := reply.read1():
                self.wfile.write(chunk)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve  # noqa: N815

    def log_message(self, *_):
        pass
