"""A real `ollama serve` on a loopback port, with its home in the current folder."""

import contextlib
import http.client
import json
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from scripts import assets
from scripts.scraping import free_port

# The server starts a runner process for each model. Its engine is llama.cpp, or Ollama's own on top of ggml.
ENGINES = ("llama.cpp", "ollama")
MODEL = "synthetic"
Reply = dict[str, Any]


class Ollama:
    def __init__(self, process: subprocess.Popen[bytes], port: int, folder: Path) -> None:
        self.process, self._port, self._folder = process, port, folder

    def ask(self, route: str, body: Reply | None = None) -> Reply:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=120)) as connection:
            connection.request("POST" if body else "GET", route, json.dumps(body) if body else None)
            reply = connection.getresponse()
            text = reply.read().decode(errors="replace")
        if reply.status != 200:
            raise OSError(f"{route}: status {reply.status}: {text}")
        parsed: Reply = json.loads(text)
        return parsed

    def generate(self, prompt: str, tokens: int, **more_options: object) -> Reply:
        """The reply has the text as `response`, and `logprobs`, `prompt_eval_count` and `eval_count`."""
        options: dict[str, object] = {
            "temperature": 0,
            "seed": 1,
            "num_predict": tokens,
            "num_ctx": 512,
            "num_thread": 1,
        }
        options |= more_options
        body = {"model": MODEL, "prompt": prompt, "raw": True, "stream": False, "logprobs": True, "options": options}
        return self.ask("/api/generate", body)

    def output(self) -> str:
        """What the server, and any command in front of it, wrote to either stream."""
        return (self._folder / "output.log").read_text(errors="replace")

    def engine(self) -> str:
        """The one that the last runner says it has started."""
        output = self.output()
        llama, own = output.rfind("starting go runner"), output.rfind("starting ollama engine")
        assert llama != own, output
        return ENGINES[own > llama]

    def runner(self) -> int:
        """The process that has the model, after the first `generate`."""
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                words = (process / "cmdline").read_bytes().split(b"\0")
                if (
                    os.getsid(int(process.name)) == self.process.pid
                    and words[1:2] == [b"runner"]
                    and b"--model" in words
                ):
                    return int(process.name)
        raise ProcessLookupError("Ollama has no runner")

    def interrupt(self) -> int:
        """Stops it as Ctrl-C in a terminal does, and returns its status."""
        os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(120)


@contextlib.contextmanager
def serving(
    model: Path, engine: str, prefix: Sequence[object] = (), env: dict[str, str] | None = None, folder: Path = Path()
) -> Iterator[Ollama]:
    """`model` is a GGUF file, and `engine` one of `ENGINES`. `prefix` is a command to put in front of the server."""
    program, port, home = assets.stock_ollama(), free_port(), folder.absolute() / "ollama-home"
    home.mkdir(exist_ok=True)
    variables = {key: value for key, value in (env or os.environ).items() if not key.startswith("OLLAMA_")}
    variables |= {"HOME": str(home), "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    variables["OLLAMA_NEW_ENGINE"] = str(ENGINES.index(engine))
    with open(folder / "output.log", "w") as log:
        command = [*map(str, prefix), str(program), "serve"]
        process = subprocess.Popen(command, env=variables, stdout=log, stderr=log, start_new_session=True)
    server = Ollama(process, port, folder)
    try:
        deadline = time.monotonic() + 120
        while "Listening on" not in server.output():
            assert process.poll() is None and time.monotonic() < deadline, server.output()
            time.sleep(0.02)
        (home / "Modelfile").write_text(f"FROM {model.absolute()}\n")
        create = [str(program), "create", MODEL, "-f", str(home / "Modelfile")]
        done = subprocess.run(create, env=variables, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr + server.output()
        yield server
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
