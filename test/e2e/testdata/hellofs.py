"""Mounts a FUSE filesystem at the given directory, in which every name is a file that holds "hello"."""

import errno
import os
import socket
import struct
import subprocess
import sys

LOOKUP, FORGET, GETATTR, OPEN, READ, RELEASE, FLUSH, INIT, ACCESS = 1, 2, 3, 14, 15, 18, 25, 26, 34
INTERRUPT, BATCH_FORGET = 36, 42
ROOT, FILE, TEXT = 1, 2, b"hello\n"


def mount(directory: str) -> int:
    ours, theirs = socket.socketpair()
    env = os.environ | {"_FUSE_COMMFD": str(theirs.fileno())}
    subprocess.run(["fusermount3", directory], env=env, pass_fds=[theirs.fileno()], check=True)
    return socket.recv_fds(ours, 1, 1)[1][0]


def attributes(node: int) -> bytes:
    mode = 0o40755 if node == ROOT else 0o100444
    return struct.pack("=6Q10I", node, len(TEXT), 1, 0, 0, 0, 0, 0, 0, mode, 1, os.getuid(), os.getgid(), 0, 4096, 0)


def answer(op: int, node: int, body: bytes) -> bytes | None:
    if op == INIT:
        return struct.pack("=4I2H2I", 7, 31, 0, 0, 0, 0, 4096, 1).ljust(64, b"\0")
    if op == LOOKUP:
        return struct.pack("=4Q2I", FILE, 0, 0, 0, 0, 0) + attributes(FILE)
    if op == GETATTR:
        return bytes(16) + attributes(node)
    if op == OPEN:
        return struct.pack("=Q2I", 0, 1, 0)  # direct I/O, so that every read comes here
    if op == READ:
        _, offset, size = struct.unpack_from("=2QI", body)
        return TEXT[offset:offset + size]
    return b"" if op in (RELEASE, FLUSH, ACCESS) else None


device = mount(sys.argv[1])
while True:
    request = os.read(device, 1 << 17)
    _, op, unique, node = struct.unpack_from("=2I2Q", request)
    if op not in (FORGET, BATCH_FORGET, INTERRUPT):
        reply = answer(op, node, request[40:])
        status = -errno.ENOSYS if reply is None else 0
        os.write(device, struct.pack("=IiQ", 16 + len(reply or b""), status, unique) + (reply or b""))
