"""Another machine for `run --prefix`: a real sshd on loopback, in a container whose user has no opscope."""

import contextlib
import shlex
import socket
import subprocess
import threading
from pathlib import Path

from stand_ins import wait_until

from scripts import assets, downloads
from scripts.scraping import free_port
from support import execute

USER = "guest"


class Network:
    """Passes connections on to a port, until it is cut."""

    def __init__(self, target_port):
        self._target_port = target_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self._is_down = False
        self._bytes_until_cut = None
        self.port = self._listener.getsockname()[1]
        self.cuts = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                if self._is_down:
                    near.close()
                    continue
                far = socket.create_connection(("127.0.0.1", self._target_port))
                self._sockets += [near, far]
                for ends in ((near, far, False), (far, near, True)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, target, is_download):
        carried = 0
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                carried += len(data)
                if is_download and self._bytes_until_cut and carried > self._bytes_until_cut:
                    self._bytes_until_cut = None
                    self.cut()
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def cut(self, stays_down=False):
        self._is_down = stays_down
        self.cuts += 1
        while self._sockets:
            with contextlib.suppress(OSError), self._sockets.pop() as it:
                it.shutdown(socket.SHUT_RDWR)

    def cut_a_download_after(self, count):
        self._bytes_until_cut = count

    def restore(self):
        self._is_down = False

    def close(self):
        self.cut()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


class OtherMachine:
    """It sees the system and the tests' downloads, but not the checkout. It can write to `home` and `scratch`."""

    def __init__(self, folder: Path):
        openssh = assets.openssh()
        self.home, self.scratch, keys = (folder / name for name in ("home", "scratch", "keys"))
        for it in (self.home, self.scratch, keys):
            it.mkdir()
        for name in ("host", "user"):
            execute([openssh / "bin/ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", keys / name])
        (keys / "passwd").write_text(f"{USER}:x:1000:1000::/home/{USER}:/bin/sh\n")
        port = free_port()
        settings = {
            "ListenAddress": f"127.0.0.1:{port}",
            "HostKey": "/keys/host",
            "AuthorizedKeysFile": "/keys/user.pub",
        }
        settings |= {"StrictModes": "no", "PidFile": "none", "PerSourcePenalties": "no"}
        cache = downloads.cache_directory()
        container = ["bwrap", "--unshare-user", "--unshare-pid", "--die-with-parent", "--uid", 1000, "--gid", 1000]
        for shared in ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/sys", cache):
            container += ["--ro-bind-try", shared, shared]
        container += [
            "--proc",
            "/proc",
            "--dev",
            "/dev",
            "--ro-bind",
            keys,
            "/keys",
            "--ro-bind",
            keys / "passwd",
            "/etc/passwd",
        ]
        container += ["--bind", self.home, f"/home/{USER}", "--bind", self.scratch, "/var/tmp"]
        server = [
            *container,
            openssh / "bin/sshd",
            "-D",
            "-e",
            "-f",
            "/dev/null",
            *(f"-o{k}={v}" for k, v in settings.items()),
        ]
        log = folder / "sshd.log"
        with log.open("w") as stream:
            self._server = subprocess.Popen(map(str, server), stderr=stream)
        wait_until(lambda: "listening" in log.read_text() or self._server.poll() is not None)
        assert self._server.poll() is None, log.read_text()
        self.network = Network(port)
        (keys / "known").write_text(f"[127.0.0.1]:{self.network.port} {(keys / 'host.pub').read_text()}")
        client = [openssh / "bin/ssh", "-F", "/dev/null", "-i", keys / "user", f"-oUserKnownHostsFile={keys}/known"]
        self.ssh = [*map(str, client), "-p", str(self.network.port), f"{USER}@127.0.0.1"]
        self.prefix = shlex.join(self.ssh)

    def leftovers(self):
        return sorted(path.name for path in self.scratch.iterdir())

    def close(self):
        self.network.close()
        self._server.kill()
        self._server.wait()
