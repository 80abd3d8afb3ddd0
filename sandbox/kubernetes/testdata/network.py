"""`listen` prints each connection, and all that arrives by TCP, UDP and ICMP.
`send WORD ADDRESS...` sends the word to each address in each way, and fails if the word is
"control" and cannot be sent. `ask ADDRESS...` prints those where an API server answers."""

import contextlib
import re
import socket
import ssl
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

PORT = 7000
ECHO = {
    socket.AF_INET: (socket.IPPROTO_ICMP, 8),
    socket.AF_INET6: (socket.IPPROTO_ICMPV6, 128),
}


def family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def record(s: socket.socket) -> None:
    while data := s.recv(999):
        for message in re.findall(rb"<[\w:. ]{9,}>", data):
            sys.stdout.write(message.decode() + "\n")


def accept(server: socket.socket) -> None:
    s, peer = server.accept()
    sys.stdout.write(f"<connection from {peer[0]}>\n")
    threading.Thread(target=record, args=[s]).start()


def forever(work: Callable[[socket.socket], None], s: socket.socket) -> None:
    while True:
        with contextlib.suppress(OSError):
            work(s)


def listen() -> None:
    tcp = socket.create_server(
        ("::", PORT), family=socket.AF_INET6, dualstack_ipv6=True
    )
    udp = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
    udp.bind(("::", PORT))
    raw = [
        socket.socket(f, socket.SOCK_RAW, protocol) for f, (protocol, _) in ECHO.items()
    ]
    threading.Thread(target=forever, args=[accept, tcp]).start()
    for s in [udp, *raw]:
        threading.Thread(target=forever, args=[record, s]).start()
    sys.stdout.write("listening\n")


def send(word: str, address: str) -> None:
    f = family(address)
    protocol, echo = ECHO[f]
    for way, kind in (
        ("udp", socket.SOCK_DGRAM),
        ("icmp", socket.SOCK_RAW),
        ("icmp", socket.SOCK_DGRAM),
        ("tcp", socket.SOCK_STREAM),
    ):
        data = f"<{word} {way} {address}>".encode()
        # A pod may have only one of the two kinds of ICMP socket.
        needed = word == "control" and way != "icmp"
        with (
            contextlib.suppress(*[] if needed else [OSError]),
            socket.socket(f, kind, protocol if way == "icmp" else 0) as s,
        ):
            s.settimeout(None if word == "control" else 2)
            s.connect((address, 0 if way == "icmp" else PORT))
            s.send(bytes([echo, 0, 0, 0, 0, 0, 0, 0]) + data if way == "icmp" else data)


def ask(address: str) -> None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    with (
        contextlib.suppress(OSError),
        tls.wrap_socket(socket.create_connection((address, 443), 30)) as s,
    ):
        s.sendall(
            f"GET /version HTTP/1.1\r\nHost: {'[' + address + ']' if ':' in address else address}\r\nConnection: close\r\n\r\n".encode()
        )
        if b"Audit-Id" in s.makefile("rb").read():
            print(address)


if sys.argv[1] == "listen":
    listen()
elif sys.argv[1] == "send":
    with ThreadPoolExecutor(len(sys.argv)) as pool:
        list(pool.map(lambda target: send(sys.argv[2], target), sys.argv[3:]))
else:
    for target in sys.argv[2:]:
        ask(target)
