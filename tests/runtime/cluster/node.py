"""Makes a node of a new network namespace: `node.py WIRES OWN OTHERS COMMAND...`.

Nothing listens beyond a loopback device. A node reaches another's address only through a wire: a Unix socket
in the folder WIRES, which is named for that address. OWN and OTHERS are addresses, with commas between.
"""

import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress


def offer(wires, address):
    """Let other namespaces reach an address of this one."""
    listener = socket.create_server(os.path.join(wires, address), family=socket.AF_UNIX)
    _relay(listener, socket.AF_INET, _parsed(address))
    return listener


def borrow(wires, address):
    """Make an address of another namespace answer in this one."""
    _relay(socket.create_server(_parsed(address)), socket.AF_UNIX, os.path.join(wires, address))


def _parsed(address):
    host, port = address.split(":")
    return host, int(port)


def _relay(listener, family, target):
    def accept():
        with suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.socket(family)
                if far.connect_ex(target):
                    near.close()
                    continue
                _start(_copy, near, far)
                _start(_copy, far, near)

    _start(accept)


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _start(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


if __name__ == "__main__":
    wires, own, others, *command = sys.argv[1:]
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    for address in filter(None, own.split(",")):
        offer(wires, address)
    for address in others.split(","):
        borrow(wires, address)
    sys.exit(subprocess.run(command).returncode)
