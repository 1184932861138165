"""Profiles a stock llama.cpp as it writes a few sentences. usage: python -m scripts.demo [OPSCOPE]"""

import os
import shlex
import subprocess
import sys

from scripts import assets

PROMPT = "Explain in a few sentences why the sky is blue."


def main() -> int:
    opscope = sys.argv[1] if len(sys.argv) > 1 else os.path.relpath(assets.REPOSITORY / "build" / "opscope")
    try:
        model = assets.smollm2()
    except OSError as error:
        print(f"Using a synthetic model, whose text is nonsense: {error}", file=sys.stderr)
        model = assets.synthetic_model("135M")
    program = assets.stock_llama() / "bin" / "llama-completion"
    command = [opscope, "run", "--", str(program), "-m", str(model), "-p", PROMPT, "-n", "96", "--seed", "1"]
    command += ["--single-turn", "--log-verbosity", "1"]
    print(f"\n$ {shlex.join(command)}\n", flush=True)
    return subprocess.run(command, stdin=subprocess.DEVNULL, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
