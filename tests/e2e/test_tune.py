import os
import signal
from pathlib import Path

import numpy as np
import tomllib
from stand_ins import as_json, device, diffusion, refusal, script, start, wait_until, write_png

from scripts import assets
from support import by_name, opscope

PHASE = ["--objective", "generate_image"]


def test_the_winner_becomes_a_preset_whose_gate_tells_it_from_the_baseline():
    program = diffusion(
        'seconds=$((100 / $2)); [ -z "${SLOW+set}" ] || seconds=$((seconds + 20)); [ "$2" != 8 ] || kill -ABRT $$'
    )
    result = as_json(
        "tune", *PHASE, "--try", "-t=2,4,8", "--try", "SLOW=0,unset", "--", program, "-t", 1, "a b", env={"SLOW": 1}
    )
    summary = result["summary"]
    assert (summary["winner"], summary["preset"]) == ("-t 4 SLOW=unset", "tuned.toml")
    assert round(summary["speedup"], 6) == 120 / 25
    assert "signal 6" in by_name(result["candidates"])["-t 8"]["failure"]
    preset = tomllib.loads(Path("tuned.toml").read_text())
    assert (preset["command"], preset["unset"]) == ([str(program), "-t", "4", {"private": "word"}], ["SLOW"])
    assert tomllib.loads(Path("tuned.private.toml").read_text()) == {"word": "a b"}
    opscope("gate", "tuned.toml", env={"SLOW": 1})
    assert opscope("gate", "tuned.toml", "--", program, "-t", 1, check=False).returncode == 1
    assert not list(Path().glob("opscope-tune-*"))


def test_it_says_when_nothing_beats_the_baseline():
    assert (
        "Nothing beat the baseline" in opscope("tune", *PHASE, "--try", "A=1,2", "--", diffusion("seconds=10")).stdout
    )
    assert not Path("tuned.toml").exists()


def test_a_faster_candidate_with_a_worse_image_is_discarded_on_a_device():
    prefix = device()
    for tile, level in [(32, 100), (16, 101), (8, 140)]:
        write_png(f"device/{tile}.png", np.full((8, 8, 3), level, np.uint8))
    diffusion('seconds=$3; cp "$3.png" "$5"', "device/sd-cli")
    command = ["./sd-cli", "--vae-tiling", "--vae-tile-size", 32, "-o", "cat.png"]
    result = as_json("tune", "--prefix", prefix, "--try", "--vae-tile-size=8,16", "-o", "tiles.toml", "--", *command)
    assert result["summary"]["winner"] == "--vae-tile-size 16"
    assert "psnr is 16.09" in by_name(result["candidates"])["--vae-tile-size 8"]["failure"]
    assert Path("tiles.reference.png").read_bytes() == Path("device/32.png").read_bytes()
    assert by_name(as_json("gate", "tiles.toml", "-n", 2, "--prefix", prefix)["checks"])["psnr"]["result"] == "pass"


def test_text_is_compared_only_on_request():
    program = diffusion('seconds=${FAST:-10}; echo "answer $FAST" >&3', "inner")
    wrapper = script("program", f"{program} 3>&1 >&2")
    arguments = [*PHASE, "--no-diff", "--try", "FAST=5", "--", wrapper]
    assert as_json("tune", *arguments)["summary"]["outcome"] == "gain"
    result = as_json("tune", "--compare-text", *arguments)
    assert (
        result["summary"]["outcome"] == "no-gain"
        and "text differs" in by_name(result["candidates"])["FAST=5"]["failure"]
    )


def test_a_fallback_discards_a_candidate_unless_the_baseline_has_one_too():
    program = diffusion('seconds=${A:-10}; [ -z "$A$ALWAYS" ] || echo "ggml_vulkan: No devices found."')
    arguments = [*PHASE, "--no-diff", "--try", "A=5", "--", program]
    assert "fallback" in by_name(as_json("tune", *arguments)["candidates"])["A=5"]["failure"]
    assert as_json("tune", *arguments, env={"ALWAYS": 1})["summary"]["winner"] == "A=5"
    opscope("gate", "tuned.toml", "-n", 1)


def test_a_candidate_that_hangs_is_discarded():
    program = diffusion('seconds=${A:-10}; [ "$A" != 1 ] || sleep 500')
    result = as_json("tune", *PHASE, "--no-diff", "--try", "A=1,5", "--", program)
    assert (
        result["summary"]["winner"] == "A=5" and "had not finished" in by_name(result["candidates"])["A=1"]["failure"]
    )


def test_it_resumes_after_ctrl_c_without_repeating_a_run():
    program = diffusion('echo >> count; seconds=${A:-10}; [ "$(wc -l < count)" != 5 ] || { touch waiting; sleep 500; }')
    arguments = [*PHASE, "--no-diff", "--timeout", "400s", "--try", "A=9,8,7", "--", program]
    process = start("tune", *arguments)
    wait_until(Path("waiting").exists)
    os.killpg(process.pid, signal.SIGINT)
    assert "to resume" in process.communicate()[1] and process.returncode == 130
    summary = as_json("tune", *arguments)["summary"]
    assert summary["winner"] == "A=7"
    assert len(Path("count").read_text()) == summary["runs"] + 1


def llama_with_stated_speeds(speed, devices=""):
    """Real programs, but for a llama-bench that states its speed. Under the recorder it does the real work as well."""
    real = assets.stock_llama() / "bin"
    script("bin/llama-completion", f'exec {real}/llama-completion "$@"')
    script(
        "bin/llama-bench",
        f"""
case "$*" in --help) exec {real}/llama-bench --help ;; *" -v") printf ' n_layer = 32\\n n_expert = 8\\n' ;; esac
[ -z "$OPSCOPE_OUTPUT" ] || exec {real}/llama-bench "$@"
{speed}
echo '{{"build_commit": "0", "model_type": "x", "n_prompt": 0, "n_gen": 8,' \\
  '"avg_ns": '$((8000000000 / speed))', "avg_ts": '$speed', "stddev_ts": 0}}'""",
    )
    server = script("bin/llama-server", f'[ "$1" = --help ] && exec {real}/llama-server --help; echo "{devices}"')
    return [server, "-m", assets.synthetic_model("tiny"), "-c", 512, "-t", 1]


def test_a_servers_winner_must_run_at_the_full_context_and_is_explained():
    # llama.cpp refuses a quantised V cache without flash attention.
    server = llama_with_stated_speeds('case "$*" in *q8_0*) speed=90 ;; *bf16*) speed=40 ;; *) speed=20 ;; esac')
    # The default time-out follows from the stand-in's runs, and would leave the real ones 5 s.
    flags = ["--timeout", "120s", "--try", "-ctv=q8_0,bf16", "--bench", "-p 0 -n 8 -r 1"]
    result = as_json("tune", *flags, "--", *server, "-fa", "off")
    assert result["summary"]["winner"] == "-ctv bf16"
    assert "at the full context" in by_name(result["candidates"])["-ctv q8_0"]["failure"]
    # Which eight rows changed most is chance, but there are too few others to leave out all of these.
    ops = ("MUL_MAT", "RMS_NORM", "ROPE", "SET_ROWS", "SOFT_MAX", "SWIGLU", "ADD")
    assert any(row["name"].startswith(ops) and row["a_ns"] and row["b_ns"] for row in result["rows"])
    assert by_name(as_json("gate", "tuned.toml", "-n", 1)["checks"])["decode"]["value"] == 40
    assert "nothing like --mlock" in refusal("tune", "--try", "--mlock", "--", *server)


def test_a_list_is_proposed_for_the_program_and_its_gpu():
    server = llama_with_stated_speeds("speed=20", "  CUDA0: a GPU (8000 MiB, 7000 MiB free)")
    log = opscope(
        "tune",
        "--budget",
        "1ms",
        "--timeout",
        "100s",
        "--objective",
        "prefill",
        "--",
        *server,
        "-ngl",
        1,
        "-b",
        8,
        "-ncmoe",
        16,
        check=False,
    ).stderr
    tried = dict(line.removeprefix("opscope: trying ").split(": ") for line in log.splitlines() if "trying" in line)
    assert list(tried) == ["-ngl", "-ncmoe", "-t", "-ub", "-b", "-fa"]
    assert (tried["-ngl"], tried["-ncmoe"]) == ("1 (now), 9, 17, 25, 33", "16 (now), 0, 4, 8, 12")


def test_what_cannot_be_tuned_is_refused_with_the_cause():
    program = diffusion("seconds=10")
    assert "--try" in refusal("tune", "--", program)
    assert "compiled" in refusal("tune", "--try", "GGML_CUDA=0,1", "--", program)
    assert "only decode_first_stage, generate_image" in refusal(
        "tune", "--objective", "smapling", "--try", "A=1", "--", program
    )
    assert "as it was given: it ended with status 1" in refusal("tune", "--try", "A=1", "--", "false")
    assert not list(Path().glob("opscope-tune-*"))


def test_only_the_baselines_own_fallbacks_are_excused():
    other = '[ "$Q" != 1 ] || echo "[WARN ] QCOM ML VAE decode failed. Falling back to ggml."'
    program = diffusion(f'echo "ggml_vulkan: No devices found."; seconds=${{Q:-10}}; {other}')
    result = as_json("tune", *PHASE, "--no-diff", "--try", "Q=1,5", "--", program)
    assert result["summary"]["winner"] == "Q=5" and "QCOM ML" in by_name(result["candidates"])["Q=1"]["failure"]


def test_a_text_must_stay_the_same_and_an_earlier_reference_stays():
    Path("tuned.reference.txt").write_text("mine")
    program = diffusion('seconds=${Q:-10}; echo "In 2024 the answer is $((seconds > 1 ? 42 : 41))" > answer.txt')
    summary = as_json("tune", *PHASE, "--no-diff", "--check", "answer.txt", "--try", "Q=1,5", "--", program)["summary"]
    assert (summary["winner"], summary["preset"]) == ("Q=5", "tuned-2.toml")
    assert Path("tuned.reference.txt").read_text() == "mine"
