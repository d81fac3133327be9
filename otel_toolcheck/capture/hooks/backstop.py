"""Hearing of a signal that the main thread does not.

Python runs a handler only between two instructions of the main thread. That thread may be in C for hours, or have
begun to wait for a lock just after the signal came, and a process that should have died would live on.
faulthandler is the one handler in C that can be put in front of Python's: it tells a thread of ours, through a socket.
"""

import _thread
import contextlib
import faulthandler
import inspect
import os
import signal
import socket
import struct
import sys
from collections.abc import Callable

_CREDENTIALS = struct.Struct("iII")
_get_handler = signal.getsignal


class _End:
    """Of a pair of sockets. A daemon closes every descriptor, and its number may then be one of the application's."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self._inode = os.fstat(end.fileno()).st_ino

    def close(self, *, hang_up: bool = False) -> None:
        with contextlib.suppress(OSError):
            if os.fstat(self.socket.fileno()).st_ino == self._inode:
                if hang_up:  # a forked child may still have it open
                    self.socket.shutdown(socket.SHUT_WR)
                self.socket.close()
        self.socket.detach()


class Backstop:
    def __init__(self, number: int, on_signal: Callable[[], object]) -> None:
        self._number = number
        self._on_signal = on_signal
        self._ends: tuple[_End, ...] = ()
        self._pid = 0
        self._handler: object = None

    def start(self) -> None:
        """Call it after the Python handler is set."""
        # Only Linux says who wrote to a socket. Under gevent a "thread" could not run while the main one is stuck.
        if self._ends or sys.platform != "linux" or not inspect.isbuiltin(_thread.start_new_thread):
            return
        self._pid, self._handler = os.getpid(), _get_handler(self._number)
        self._ends = listening, told = tuple(map(_End, socket.socketpair()))
        listening.socket.settimeout(None)
        listening.socket.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        told.socket.setblocking(False)
        _thread.start_new_thread(self._listen, (listening,))  # Thread.start would wait, in the middle of a fork
        faulthandler.register(self._number, told.socket.fileno(), all_threads=False, chain=True)
        signal.siginterrupt(self._number, True)  # as it is for Python's own handlers

    def stop(self) -> None:
        """Call it before the Python handler is changed."""
        if self._ends:
            (listening, told), self._ends = self._ends, ()
            faulthandler.unregister(self._number)
            told.close(hang_up=self._pid == os.getpid())
            if self._pid != os.getpid():  # the thread stayed with the parent
                listening.close()

    def _listen(self, listening: _End) -> None:
        with contextlib.suppress(OSError):
            if _hears_this_process(listening.socket):
                self._on_signal()
        if listening in self._ends and _get_handler(self._number) is self._handler:  # the sockets were closed
            self.stop()
        listening.close()


def _hears_this_process(listening: socket.socket) -> bool:
    """False once the socket is closed. A child that C code forked keeps our handler, but its signals are its own."""
    while True:
        data, senders, _, _ = listening.recvmsg(4096, socket.CMSG_SPACE(_CREDENTIALS.size))
        if not data:
            return False
        if any(_CREDENTIALS.unpack(sender)[0] == os.getpid() for _, _, sender in senders):
            return True


def die_of(number: int) -> None:
    """From any thread, where signal.signal is the main thread's alone."""
    try:
        import ctypes

        ctypes.pythonapi.PyOS_setsig(number, ctypes.c_void_p(signal.SIG_DFL))
    except (ImportError, AttributeError):
        os._exit(128 + number)
    os.kill(os.getpid(), number)
