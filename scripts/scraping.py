"""Reads what `--metrics` serves."""

import socket
import urllib.request

from prometheus_client.parser import text_string_to_metric_families


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
        return port


def fetch(port: int, route: str = "/metrics") -> str:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}{route}", timeout=60) as reply:
        text: str = reply.read().decode()
        return text


def scrape(port: int) -> dict[str, float]:
    """By name without `opscope_`, and then the labels' values, as in `op_seconds_total CPU MUL_MAT`."""
    return {
        " ".join(
            [sample.name.removeprefix("opscope_"), *(value for _, value in sorted(sample.labels.items()))]
        ): sample.value
        for family in text_string_to_metric_families(fetch(port))
        for sample in family.samples
    }
