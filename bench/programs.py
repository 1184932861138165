"""Holds the phases of whisper.cpp, stable-diffusion.cpp and llama-cpp-python to each program's own log."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.interleave import recorded, report, verdict
from scripts import assets, downloads, sources

LIMIT = 0.02

GENERATE = """
import sys, llama_cpp
model = llama_cpp.Llama(sys.argv[1], n_threads=2, n_threads_batch=2)
reply = model("The three primary colours, as every painter learns them, are", max_tokens=48, temperature=0)
print(reply["choices"][0]["text"])
"""


def run_both(command: list[str], capture: Path, result: Path | None = None) -> tuple[str, bool]:
    """Returns the recorded run's log, and whether its output equals that of a plain run."""
    outputs = []
    for words in (command, recorded(command, capture)):
        done = subprocess.run(words, capture_output=True, text=True, check=True)
        outputs.append(result.read_bytes() if result else done.stdout.encode())
    return done.stdout + done.stderr, outputs[0] == outputs[1]


def compare(capture: Path, logged_s: dict[str, float], identical: bool) -> bool:
    result = report(capture)
    ours_s = {row["name"]: row["total_ns"] / 1e9 for row in result["phases"]}
    errors = {name: ours_s.get(name, 0) / seconds - 1 for name, seconds in logged_s.items() if seconds > 0}
    for name, error in errors.items():
        print(f"  {name:13} {logged_s[name]:8.3f} s in its log, {error:+.2%}")
    print(f"  {result['summary']['op_count']} ops; output {'identical' if identical else 'DIFFERENT'}")
    return identical and max(map(abs, errors.values())) <= LIMIT


def milliseconds(log: str) -> dict[str, float]:
    return {name: float(ms) for name, ms in re.findall(r": +([a-z ]+) time = +([\d.]+) ms", log)}


def whisper(program: str | None, capture: Path) -> bool:
    command = [program or assets.stock_whisper() / "bin" / "whisper-cli", "-m", assets.whisper_tiny(), "-t", 2, "-ng"]
    log, identical = run_both(
        [*map(str, command), "-f", str(sources.whisper_source() / "samples" / "jfk.wav")], capture
    )
    ms = milliseconds(log)
    logged = {"mel": ms["mel"], "encode": ms["encode"], "prefill": ms["prompt"], "decode": ms["decode"] + ms["batchd"]}
    return compare(capture, {name: value / 1e3 for name, value in logged.items()}, identical)


def diffusion(program: str | None, capture: Path, *flags: str) -> bool:
    # By these names, the capture holds no path of the machine's, and can serve as a fixture.
    image = Path("image.png")
    Path("sd-cli").symlink_to(program or shutil.which("sd-cli") or "sd-cli")
    Path("synthetic.safetensors").symlink_to(assets.synthetic_diffusion_model())
    command = [
        "./sd-cli",
        "-m",
        "synthetic.safetensors",
        "-p",
        "cat",
        "-W",
        128,
        "-H",
        64,
        "-o",
        image,
    ]
    command += ["--steps", 2, "-t", 2, *(flags or ("--vae-tiling", "--vae-tile-size", "8x8"))]
    log, identical = run_both([*map(str, command)], capture, image)
    stages = {"conditioning": "get_learned_condition", "sampling": "sampling", "vae": "decode_first_stage"}
    seconds = dict(re.findall(r"(\w+) completed, taking ([\d.]+)s", log))
    logged = {name: float(seconds[stage]) for name, stage in stages.items()}
    tiles = 1 if flags else int(re.findall(r"\| \d+/(\d+) - [\d.]+(?:s/it|it/s)", log)[-1])
    capture.with_suffix(".json").write_text(json.dumps({"seconds": logged, "steps": 2, "tiles": tiles}) + "\n")
    return compare(capture, logged, identical)


def diffusion_cut(program: str | None, capture: Path) -> bool:
    """stable-diffusion.cpp cuts its networks only for a GPU, so this needs a build with one."""
    return diffusion(program, capture, "-W", "64", "--offload-to-cpu", "--max-vram", "0.1")


def python(program: str | None, capture: Path) -> bool:
    interpreter = (
        program or downloads.conda_package("llama-cpp-python ==0.3.16", "llama-cpp-python", "jinja2") / "bin" / "python"
    )
    log, identical = run_both([str(interpreter), "-c", GENERATE, str(assets.smollm2())], capture)
    ms = milliseconds(log)
    return compare(capture, {"prefill": ms["prompt eval"] / 1e3, "decode": ms["eval"] / 1e3}, identical)


def main() -> int:
    cases = {case.__name__: case for case in (whisper, diffusion, diffusion_cut, python)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--program", type=os.path.abspath, help="your own whisper-cli, sd-cli or Python")
    parser.add_argument("--keep", type=os.path.abspath, help="a folder for the capture")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        met = cases[options.case](options.program, Path(options.keep or scratch) / f"{options.case}.opscope")
    print(f"  within {LIMIT:.0%}: {verdict(not met, 0)}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
