"""Runs `cdc-assets`, with a gate that the harness can put at any crash point while it runs.

Usage: python -m chaos.launcher SOCKET_DESCRIPTOR PLANT ARGUMENTS...

The harness sends lines of "TURN POINT". Each thread that comes to that point answers with the turn,
and waits there for the next line.
"""

import os
import socket
import sys
import threading
from contextlib import suppress

from cdc_assets.cli import main
from cdc_assets.model import crash_points
from chaos.plants import PLANTS


class Gate:
    def __init__(self, harness: socket.socket) -> None:
        self._harness = harness
        self._turn = self._point = ""
        self._moved = threading.Condition()

    def obey(self) -> None:
        with suppress(OSError):
            for line in self._harness.makefile():
                with self._moved:
                    self._turn, _, self._point = line.strip().partition(" ")
                    self._moved.notify_all()
        # The harness is gone, and nobody else would end us.
        os._exit(1)

    def passing(self, point: str) -> None:
        with self._moved:
            if point == self._point:
                turn = self._turn
                self._harness.sendall(f"{turn}\n".encode())
                self._moved.wait_for(lambda: self._turn != turn)


if __name__ == "__main__":
    descriptor, plant, *arguments = sys.argv[1:]
    os.set_inheritable(int(descriptor), False)
    gate = Gate(socket.socket(fileno=int(descriptor)))
    threading.Thread(target=gate.obey, daemon=True).start()
    crash_points.listeners.append(gate.passing)
    if plant:
        PLANTS[plant]()
    main(arguments)
