"""A web app that shows what reached it. Usage: webapp.py PORT [DELAY [ADDRESS]]."""

import base64
import hashlib
import io
import itertools
import json
import os
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

INSTANCE = os.urandom(8).hex()
served = itertools.count(1)
steps = threading.Semaphore(0)
held: list[str] = []  # the callers of /held, which answers after /let-go
let_go = threading.Event()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    rfile: io.BufferedReader

    def log_message(self, format: str, *args: object) -> None:
        pass

    def begin(self, status: int, *headers: tuple[str, str]) -> None:
        """Starts an answer. Each query parameter with a capital is a header too."""
        self.send_response(status)
        asked = [pair for pair in parse_qsl(urlsplit(self.path).query) if pair[0][0].isupper()]
        for name, value in [*headers, *asked]:
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self) -> None:
        path = urlsplit(self.path).path
        if path == "/ws":
            self.echo_messages()
        elif path in ("/events", "/drip"):
            self.stream(path == "/drip")
        elif path == "/flood":
            self.begin(200, ("Connection", "close"))
            while True:
                self.wfile.write(bytes(1 << 16))
        else:
            if path == "/step":
                steps.release()
            elif path == "/held":
                held.append(self.client_address[0])
                let_go.wait()
            elif path == "/let-go":
                let_go.set()
            seen = {
                "instance": INSTANCE,
                "count": next(served),
                "port": int(sys.argv[1]),
                "held": len(held),
                "uri": self.path,
                "headers": {name: ", ".join(self.headers.get_all(name, [])) for name in self.headers},
            }
            body = json.dumps(seen).encode()
            self.begin(200, ("Content-Type", "text/plain"), ("Content-Length", str(len(body))))
            self.wfile.write(body)

    def do_POST(self) -> None:
        """Sends the body back as it comes."""
        left = int(self.headers["Content-Length"])
        self.begin(200, ("Content-Length", str(left)))
        while left and (piece := self.rfile.read1(min(left, 1 << 16))):
            self.wfile.write(piece)
            left -= len(piece)

    def stream(self, known_length: bool) -> None:
        """Sends three events, each but the first after a request for /step."""
        events = [f"data: {n}\n\n".encode() for n in range(3)]
        if known_length:
            self.begin(200, ("Content-Length", str(sum(map(len, events)))))
        else:
            self.begin(200, ("Content-Type", "text/event-stream"), ("Connection", "close"))
        for n, event in enumerate(events):
            if n:
                steps.acquire()
            self.wfile.write(event)

    def echo_messages(self) -> None:
        """Is a WebSocket server for messages of under 126 bytes."""
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        self.begin(101, ("Upgrade", "websocket"), ("Connection", "Upgrade"), ("Sec-WebSocket-Accept", accept))
        self.close_connection = True
        while len(head := self.rfile.read(6)) == 6:
            masked = self.rfile.read(head[1] & 127)
            self.wfile.write(bytes([head[0], len(masked), *(b ^ head[2 + i % 4] for i, b in enumerate(masked))]))


class Server(ThreadingHTTPServer):
    request_queue_size = 128


with open(os.path.expanduser(f"~/starts-{sys.argv[1]}"), "a") as starts:
    print(INSTANCE, file=starts)
time.sleep(float(sys.argv[2]) if len(sys.argv) > 2 else 0)
Server((sys.argv[3] if len(sys.argv) > 3 else "0.0.0.0", int(sys.argv[1])), Handler).serve_forever()
