"""A server of OpenAI's API for the tests of gate and tune, which misbehaves as told and writes down what it is sent.

usage: llama-server [--port N] [-np SLOTS] [-c TOKENS] [--api-key KEY] [--fault NAME] [--models A,B] [--token-ms N]
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--host", default="127.0.0.1")
parser.add_argument("--port", type=int, default=0)
parser.add_argument("-np", type=int, default=4)
parser.add_argument("-c", type=int, default=4096)
parser.add_argument("--fault", default="")
parser.add_argument("--models", default="only")
parser.add_argument("--token-ms", type=float, default=0)
parser.add_argument("--first-ms", type=float, default=0)
options, _ = parser.parse_known_args()
slots = threading.Semaphore(options.np)
notes = threading.Lock()
asked = 0


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() if body else b"")

    def do_GET(self):
        if self.path == "/health":
            loading = {"error": {"message": "Loading model"}}
            self.reply(503, loading) if options.fault == "unhealthy" else self.reply(200, {"status": "ok"})
        elif self.path == "/props":
            self.reply(
                200, {"total_slots": options.np, "default_generation_settings": {"n_ctx": options.c // options.np}}
            )
        else:
            self.reply(200, {"data": [{"id": name} for name in options.models.split(",")]})

    def do_POST(self):
        global asked
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with notes, open("asked.jsonl", "a") as file:
            asked += 1
            fault = options.fault if asked == 8 else ""
            seen = {"path": self.path, "key": self.headers["Authorization"], "at": time.monotonic(), "np": options.np}
            print(json.dumps(seen | body), file=file)
        if fault == "dies":
            os.kill(os.getpid(), signal.SIGSEGV)
        if fault == "hangs":
            signal.pthread_kill(threading.get_ident(), signal.SIGSTOP)
        if fault == "refuses":
            return self.reply(400, {"error": {"message": "the request exceeds the context"}})
        if fault == "redirects":
            return self.reply(307, None, Location="/elsewhere")
        with slots:
            self.answer(body, fault)

    def answer(self, body, fault):
        self.reply(200, None, **{"Content-Type": "text/event-stream"})
        time.sleep(options.first_ms / 1e3)
        for number in range(body["max_tokens"]):
            time.sleep(options.token_ms / 1e3 if number else 0)
            self.wfile.write(b'data: {"choices": [{"text": "a", "finish_reason": null}]}\r\n\r\n')
            if fault in ("cuts", "errs"):
                return self.wfile.write(b'data: {"error": {"message": "out of memory"}}\n\n' * (fault == "errs"))
        # Two tokens a word, and a template of five.
        usage = {"prompt_tokens": 5 + 2 * len(body.get("prompt", "").split()), "completion_tokens": body["max_tokens"]}
        self.wfile.write(f"data: {json.dumps({'choices': [], 'usage': usage})}\n\ndata: [DONE]\n\n".encode())


if "--help" in sys.argv or "--list-devices" in sys.argv:
    sys.exit()
# A child that ignores requests to stop, as a hung worker would.
child = subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 1000"])
with open("pids", "a") as pids:
    print(os.getpid(), child.pid, file=pids)
if options.fault == "exits":
    sys.exit("failed to load the model")
if options.fault == "deaf":
    time.sleep(1000)
ThreadingHTTPServer.request_queue_size = 256
ThreadingHTTPServer((options.host, options.port), Handler).serve_forever()
