"""Leaves a process that holds some MiB, and reads them all for whoever connects."""

import os
import socket
import sys

port, mebibytes = map(int, sys.argv[1:])
listener = socket.create_server(("127.0.0.1", port))
if os.fork():
    listener.close()
    with socket.create_connection(("127.0.0.1", port)) as first:
        print(first.recv(16).decode(), end="")
    sys.exit()

os.setsid()
for stream in range(3):
    os.dup2(os.open(os.devnull, os.O_RDWR), stream)
# No byte is 0, so no page can be left out of a snapshot, and a search for 0 reads every byte.
held = bytearray(os.urandom(1 << 20).replace(b"\0", b"\1")) * mebibytes
while True:
    with listener.accept()[0] as asker:
        asker.sendall(b"ok\n" if held.find(0) < 0 else b"damaged\n")
