"""Calling functions in another process, so that a native crash or hang ends only that one."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from typing import IO, Any, NamedTuple, Self, TypeVar

from opweave.errors import Error

T = TypeVar("T")


class CrashError(Error):
    """A worker process died, or did not answer in time."""


class _Process(NamedTuple):
    requests: IO[bytes]
    replies: IO[bytes]
    kill: Callable[[], object]
    wait: Callable[[], int]


class Worker:
    """A Python process that starts on the first call, and again after a crash."""

    def __init__(self, timeout: float = 60) -> None:
        self.timeout = timeout
        self._process: _Process | None = None

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """`function(*arguments)`, all of which must pickle. Raises what the function raises."""
        # Pickled twice, so that what the worker cannot import is an error and not its end.
        request = pickle.dumps(pickle.dumps((function, arguments)))
        if self._process is None:
            self._process = self._start()
            self.prepare()
        process, hung = self._process, threading.Event()

        def give_up() -> None:
            hung.set()
            process.kill()

        watchdog = threading.Timer(min(self.timeout, threading.TIMEOUT_MAX), give_up)
        watchdog.start()
        try:
            process.requests.write(request)
            process.requests.flush()
            result: T
            error, result = pickle.load(process.replies)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            status = process.wait()
            self.close()
            raise CrashError(_obituary(status, self.timeout if hung.is_set() else None)) from None
        except KeyboardInterrupt:
            self.close()  # or the next call would get this one's answer
            raise
        finally:
            watchdog.cancel()
        if error:
            raise error
        return result

    def call_or_retry(self, function: Callable[..., T], *arguments: Any) -> T:
        """Like `call`, but only a fresh process's crash counts: an old heap may be damaged."""
        is_fresh = self._process is None
        try:
            return self.call(function, *arguments)
        except CrashError:
            if is_fresh or self._process is not None:
                raise
        return self.call(function, *arguments)

    def prepare(self) -> None:
        """A subclass's chance to make calls whenever a process has started."""

    def _start(self) -> _Process:
        # Not multiprocessing, which would run the caller's main module again.
        start = f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as w; w.main()"
        pipe = subprocess.PIPE
        child = subprocess.Popen([sys.executable, "-c", start], stdin=pipe, stdout=pipe)
        assert child.stdin
        assert child.stdout
        return _Process(child.stdin, child.stdout, child.kill, child.wait)

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            with contextlib.suppress(BrokenPipeError), process.replies, process.requests:
                process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class ForkedWorker(Worker):
    """A copy of this process. It starts in milliseconds, but no library may have begun threads."""

    def _start(self) -> _Process:
        (heard, requests), (replies, said) = _pipe(), _pipe()

        def serve() -> None:
            requests.close()  # or it would never see the end of them
            _serve(heard, said)

        child = multiprocessing.get_context("fork").Process(target=serve)
        with heard, said:
            child.start()

        def wait() -> int:
            child.join()
            return child.exitcode or 0

        return _Process(requests, replies, child.kill, wait)


def _pipe() -> tuple[IO[bytes], IO[bytes]]:
    out, into = os.pipe()
    return os.fdopen(out, "rb"), os.fdopen(into, "wb")


def _obituary(status: int, timeout: float | None) -> str:
    if timeout is not None:
        return f"the worker process gave no answer in {timeout:g} s"
    if status < 0:
        return f"the worker process was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"the worker process ended with status {status}"


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not get among the replies
    _serve(sys.stdin.buffer, replies)


def _serve(requests: Any, replies: IO[bytes]) -> None:
    """The worker's side: answer calls until the caller goes away."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the caller reports an interruption
    while requests.peek(1):
        request = pickle.load(requests)
        try:
            function, arguments = pickle.loads(request)
            reply = pickle.dumps((None, function(*arguments)))
        except Exception as error:  # raised again by the caller
            error.add_note(traceback.format_exc())
            reply = pickle.dumps((error, None))
        replies.write(reply)
        replies.flush()
