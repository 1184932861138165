"""A real llama-server on a socket in the current folder, and clients that keep it busy."""

import contextlib
import http.client
import itertools
import json
import os
import random
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

SLOTS = 4
Reply = dict[str, Any]


class Lengths(NamedTuple):
    """The least and the most tokens of a request."""

    prompt: tuple[int, int]
    answer: tuple[int, int]


BRIEF = Lengths(prompt=(3, 30), answer=(4, 24))
CHAT = Lengths(prompt=(20, 300), answer=(100, 500))


class Server:
    def __init__(self, process: subprocess.Popen[bytes], path: str) -> None:
        self.process, self._path, self._started = process, path, time.monotonic()

    @contextlib.contextmanager
    def _reply_to(self, route: str, body: Reply | None) -> Iterator[http.client.HTTPResponse]:
        connection = http.client.HTTPConnection("localhost")
        connection.sock = socket.socket(socket.AF_UNIX)
        with contextlib.closing(connection):
            connection.sock.settimeout(300)
            connection.sock.connect(self._path)
            connection.request("POST" if body else "GET", route, json.dumps(body) if body else None)
            reply = connection.getresponse()
            if reply.status != 200:
                raise OSError(f"{route}: status {reply.status}: {reply.read()[:300]!r}")
            yield reply

    def ask(self, route: str, body: Reply | None = None) -> Reply:
        with self._reply_to(route, body) as reply:
            parsed: Reply = json.loads(reply.read())
            return parsed

    def slots(self) -> list[Reply]:
        with self._reply_to("/slots", None) as reply:
            parsed: list[Reply] = json.loads(reply.read())
            return parsed

    def timed(self, prompt: str | list[int], tokens: int, **options: Any) -> Reply:
        """The reply to a completion, or its last event if it is streamed, with what the client's clock saw.

        `sent_at` is in seconds since 1970, and `gaps_ms` are the times between two events. The reply ended `client_ms`
        after the request, and `server_age_ms` after the server's start.
        """
        body = {"prompt": prompt, "n_predict": tokens, "ignore_eos": True, "temperature": 0} | options
        sent_at, start, times = time.time(), time.monotonic(), []
        with self._reply_to("/completion", body) as reply:
            for line in reply:
                if line.strip() and not line.startswith(b":"):
                    last = line.removeprefix(b"data: ")
                    times.append(time.monotonic())
        gaps_ms = [1e3 * (later - earlier) for earlier, later in itertools.pairwise(times)]
        parsed: Reply = json.loads(last)
        clocks = {"client_ms": 1e3 * (times[-1] - start), "server_age_ms": 1e3 * (times[-1] - self._started)}
        return parsed | clocks | {"sent_at": sent_at, "gaps_ms": gaps_ms}

    def leave_early(self, prompt: str | list[int]) -> None:
        """Hangs up at the first event of a long answer."""
        with self._reply_to("/completion", {"prompt": prompt, "ignore_eos": True, "stream": True}) as reply:
            reply.readline()

    def complete(self, prompt: list[int], tokens: int) -> Reply:
        body = {"prompt": prompt, "n_predict": tokens, "ignore_eos": True, "temperature": 0, "return_tokens": True}
        # Random weights would also produce bytes that are no UTF-8, which the server takes for its own error.
        return self.ask("/completion", body | {"logit_bias": [[500, 1000]]})

    @contextlib.contextmanager
    def kept_busy(self, clients: int = SLOTS, pause_s: float = 0, lengths: Lengths = BRIEF) -> Iterator[list[Reply]]:
        """Yields a list that grows by each reply; a failed request's has the key `error`."""
        replies: list[Reply] = []
        done = threading.Event()

        def work(seed: int) -> None:
            choose = random.Random(seed)
            while not done.wait(pause_s):
                try:
                    prompt = choose.sample(range(10, 500), choose.randint(*lengths.prompt))
                    replies.append(self.complete(prompt, choose.randint(*lengths.answer)))
                except (OSError, http.client.HTTPException) as error:
                    replies.append({"error": str(error)})

        threads = [threading.Thread(target=work, args=(seed,)) for seed in range(clients)]
        for thread in threads:
            thread.start()
        try:
            yield replies
        finally:
            done.set()
            for thread in threads:
                thread.join()


@contextlib.contextmanager
def serving(
    programs: Path,
    model: Path | None,
    prefix: Sequence[object] = (),
    env: dict[str, str] | None = None,
    context: int = 1024,
    flags: Sequence[object] | None = None,
) -> Iterator[Server]:
    """`flags` take the place of the usual ones, other than the model and the socket. A router has no model."""
    command = [*prefix, programs / "llama-server", *(["-m", model] if model else []), "--host", "server.sock"]
    usual = ["-np", SLOTS, "-c", context, "-t", 1, "--cache-ram", 0, "--threads-http", 2 * SLOTS]
    command += usual if flags is None else flags
    Path("server.sock").unlink(missing_ok=True)
    with open("server.log", "w") as log:
        process = subprocess.Popen(
            [str(word) for word in command], env=env, stdout=log, stderr=log, start_new_session=True
        )
    server = Server(process, "server.sock")
    try:
        while True:
            assert process.poll() is None, Path("server.log").read_text()
            with contextlib.suppress(OSError):
                server.ask("/health")
                break
            time.sleep(0.05)
        yield server
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        process.wait()


def footprint(pid: int) -> tuple[int, int, int, int]:
    """Threads, open files other than connections, mapped KiB and resident KiB."""
    status = dict(
        line.split(":\t", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines() if ":\t" in line
    )
    files = 0
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            files += not os.readlink(link).startswith("socket:")
    return int(status["Threads"]), files, int(status["VmSize"].split()[0]), int(status["VmRSS"].split()[0])
