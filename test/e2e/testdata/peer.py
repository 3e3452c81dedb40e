"""Both ends of the tests of private networks."""
import socket
import socketserver
import sys
import time


class Handler(socketserver.StreamRequestHandler):
    """Echoes each line, and at the end of the input says who called."""

    def handle(self) -> None:
        note("served", "open")
        try:
            for line in self.rfile:
                self.wfile.write(line)
            self.wfile.write(self.client_address[0].removeprefix("::ffff:").encode())
        except OSError:
            note("served", "reset")


def note(name: str, text: str) -> None:
    with open("/dev/shm/" + name, "w") as file:
        file.write(text)


def serve(host: str, port: str, delay: str = "0") -> None:
    time.sleep(float(delay))
    socketserver.ThreadingTCPServer.allow_reuse_address = True
    socketserver.ThreadingTCPServer.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
    socketserver.ThreadingTCPServer((host, int(port)), Handler).serve_forever()


def late(host: str, port: str) -> None:
    """Begins to listen after a while, and answers one call."""
    time.sleep(2)
    conn, _ = socket.create_server((host, int(port))).accept()
    conn.sendall(b"late")
    conn.close()


def call(host: str, port: str) -> None:
    """Prints the caller's address as the server sees it, after a half-close."""
    try:
        with socket.create_connection((host, int(port))) as conn:
            conn.shutdown(socket.SHUT_WR)
            print(conn.makefile().read())
    except socket.gaierror:
        print("unknown")
    except ConnectionRefusedError:
        print("refused")


def hold(host: str, port: str) -> None:
    """Keeps a connection open, and echoes each line of /dev/shm/say through it."""
    with socket.create_connection((host, int(port))) as conn, open("/dev/shm/say", "r+b", buffering=0) as say:
        answers, line = conn.makefile(), b"open\n"
        try:
            while True:
                conn.sendall(line)
                note("held", answers.readline() or "closed")
                line = say.readline()
        except ConnectionError:
            note("held", "reset")


def flood(host: str, port: str) -> None:
    """Prints how many connections open."""
    conns = []
    try:
        while True:
            conns.append(socket.create_connection((host, int(port))))
    except ConnectionRefusedError:
        print(len(conns))


def sink(port: str) -> None:
    """Accepts connections, and keeps them."""
    listener, conns = socket.create_server(("", int(port)), backlog=1024), []
    while True:
        conns.append(listener.accept())


globals()[sys.argv[1]](*sys.argv[2:])
