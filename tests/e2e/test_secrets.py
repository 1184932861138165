"""Only what is known to be harmless of a command and its variables reaches any output.

OPSCOPE_SECRETS_SEED gives the marked commands another seed.
"""

import json
import os
import shlex
import stat
from pathlib import Path

import pytest
import tomllib
from leaks import assert_no_leaks, holding, outputs_fixture, received, stand_in, unpacked  # noqa: F401
from marked_commands import MADE_UP_OPTIONS, PROGRAMS, WRAPPERS, Marker, real_options

from scripts import assets
from support import driver, llama, op_counts, opscope, report

SEED = os.environ.get("OPSCOPE_SECRETS_SEED", "1")
KEY = "Zq7Kw2Xv9Tb4"
TUNE = ["tune", "--objective", "generate_image", "--try", "FAST=1"]
# The journal is removed when the search ends, so the program copies it in each run.
KEEPS_JOURNAL = 'for folder in opscope-tune-*; do [ ! -d "$folder" ] || cp -RT "$folder" journal; done'
# A capture holds a command's first 256 words, and an option comes with up to two more.
OPTIONS_IN_A_COMMAND = 60


def stored_command(capture="run.opscope"):
    return " ".join(report(capture)["summary"]["command"])


@pytest.mark.parametrize("program", PROGRAMS)
def test_no_option_lets_a_marker_into_the_capture(outputs, program):
    marker = Marker(f"{SEED} {program}")
    options = real_options(PROGRAMS[program])
    marker.random.shuffle(options)
    start = stand_in(program)
    for first in range(0, max(len(options), 1), OPTIONS_IN_A_COMMAND):
        arguments = marker.arguments(options[first : first + OPTIONS_IN_A_COMMAND])
        command = marker.wrapped(start + arguments, marker.random.choice(WRAPPERS))
        outputs.record(command, f"{first}.opscope", "-q", env=marker.variables())
        stored = unpacked(f"{first}.opscope")
        assert sum(name in stored for name in MADE_UP_OPTIONS) > len(MADE_UP_OPTIONS) / 2, "options' names are kept"
    assert_no_leaks(marker.leaks(outputs.texts()))


# gate and tune would measure llama-server through llama-bench, which gets none of its private options.
@pytest.mark.parametrize(
    "program, wrapper",
    [
        ("llama-completion", "env taskset"),
        ("llama bench", "none"),
        ("whisper-cli", "sh"),
        ("sd-cli", "env"),
        ("engine", "taskset"),
    ],
)
def test_no_output_holds_a_marker(outputs, program, wrapper):
    marker = Marker(f"{SEED} {program} {wrapper}")
    options = real_options(PROGRAMS[program])
    start = stand_in(program, KEEPS_JOURNAL)

    def command():
        return marker.wrapped(start + marker.arguments(marker.random.sample(options, min(len(options), 30))), wrapper)

    outputs.record(command(), "a.opscope", "--profile", env=marker.variables())
    outputs.preload(command(), "b.opscope", marker.variables())
    assert op_counts(report("a.opscope")) == op_counts(report("b.opscope")) != {}
    outputs.reports("a.opscope")
    outputs.diffs("a.opscope", "b.opscope")
    outputs.opscope("diff", "--run", 1, shlex.join(command()), shlex.join(command()), "--keep", "diff")
    assert Path(start[0]).name in outputs.shared("b.opscope", "a.opscope")["shared/view.html"]

    verdicts = ["--json", "gate.json", "--junit", "gate.xml", "--keep", "gate"]
    limit = ["--max", "generate_image=99s"]
    outputs.opscope("gate", "-n", 1, "--record", *limit, *verdicts, "--", *command(), env=marker.variables())
    outputs.opscope(*TUNE, "--format", marker.random.choice(["text", "json"]), "--", *command(), env=marker.variables())
    outputs.opscope("gate", "tuned.toml", "-n", 1, "--json", "tuned.json", "--junit", "tuned.xml")

    texts = outputs.texts()
    assert {"gate.json", "gate.xml", "tuned.toml", "journal/trials.tsv"} <= set(texts)
    assert_no_leaks(marker.leaks(texts))


@pytest.mark.parametrize(
    "program, arguments",
    [
        ("sd-cli", "-H 1024 -W 1536 --sampling-method dpm++2m --type q8_0 --seed 123456 --vae vae.safetensors"),
        ("llama bench", "-p 2048 -n 1024,4096 -pg 4096,1024 -d 1024-8192*2 -ctk q8_0,f16 -o jsonl"),
        ("llama-bench", "-p 2048 -r 1000"),
        ("llama-batched-bench", "-npp 1024,2048 -ntg 1024 -npl 1,2,4"),
        ("llama-server", "--spec-type ngram-mod --cache-ram 8192 -c 32768 --samplers top_k;min_p --temp 0.625"),
        ("llama serve", "--ctx-size=32768 -ot exps=CPU -ts 3,1 -dev CUDA0 --made-up 512"),
        ("whisper-cli", "-ac 1024 --duration 30000 -m ggml-base.bin"),
    ],
)
def test_settings_are_kept(outputs, program, arguments):
    command = stand_in(program) + arguments.split()
    outputs.record(command, "run.opscope", "-q")
    outputs.preload(command, "alone.opscope", {})
    assert stored_command().endswith(" ".join(command[1:]))
    assert stored_command("alone.opscope").endswith(" ".join(command[1:]))


def test_a_models_path_is_kept_with_the_home_folder_as_a_tilde(outputs):
    home = {"HOME": "/srv/people/marlowe"}
    command = [*stand_in("llama-server"), "-m", "/srv/people/marlowe/models/x.gguf", "-md", "/srv/people/marlowes.gguf"]
    outputs.record(command, "run.opscope", "-q", env=home)
    outputs.preload(command, "alone.opscope", home)
    for capture in ("run.opscope", "alone.opscope"):
        assert stored_command(capture).endswith("-m ~/models/x.gguf -md /srv/people/marlowes.gguf")
        assert "marlowe/" not in unpacked(capture)


def test_variables_that_are_settings_are_kept(outputs):
    settings = {
        "GGML_CUDA_DISABLE_GRAPHS": "1",
        "GGML_VK_FORCE_MAX_BUFFER_SIZE": "1073741824",
        "GGML_CUDA_ALLREDUCE": "nccl",
        "GGML_NEW_KNOB": "64",
        "LLAMA_ARG_CACHE_RAM": "8192",
        "LLAMA_ARG_SPEC_TYPE": "ngram-mod",
        "OLLAMA_KV_CACHE_TYPE": "q8_0",
        "CUDA_VISIBLE_DEVICES": "0,1,2,3",
        "OMP_PROC_BIND": "false",
    }
    outputs.record(stand_in("engine"), "run.opscope", "-q", env=settings)
    outputs.preload(stand_in("engine"), "alone.opscope", settings)
    for capture in ("run.opscope", "alone.opscope"):
        assert {f"{name}={value}" for name, value in settings.items()} <= set(report(capture)["summary"]["variables"])


@pytest.mark.parametrize(
    "line",
    [
        "true --cache-prompt --api-key {}",
        "true --prompt-cache-all --hf-token {}",
        "true --prompt-cache-ro -p {}",
        "true --display-prompt -p {}",
        "true --in-prefix-bos -p {}",
        "true --log-prefix --api-key {}",
        "sh -c 'export LLAMA_API_KEY={}; exec true m.gguf'",
        "env PGPASSWORD={} true",
        "env GH_PAT=ghp_{} true",
        "env DB_PASS={} true",
        "env HTTPS_PROXY=user:{}@proxy.invalid:3128 true",
        "true --accessToken {}",
        "true --systemPrompt {}",
        "true -m https://example.invalid/{}/m.gguf",
    ],
)
def test_a_key_is_not_stored_whatever_stands_before_it(outputs, line):
    outputs.record(shlex.split(line.format(KEY)), "run.opscope", "-q")
    assert_no_leaks(holding(outputs.texts(), KEY))


def test_the_tuned_preset_holds_no_secret_and_still_runs(outputs):
    arguments = ["-p", f'it\'s a "{KEY}" $HOME\nprompt', "--api-key", KEY, f"--pass={KEY}", "-t", "2", f"{KEY}.wav"]
    start = stand_in("engine", f'[ "$HF_TOKEN" = hf_{KEY} ] || exit 9')
    done = outputs.opscope(
        *TUNE, "--no-diff", "-o", "fast.toml", "--", "env", f"HF_TOKEN=hf_{KEY}", *start, *arguments, umask=0o022
    )
    assert_no_leaks(holding(outputs.texts(), KEY))
    assert tomllib.loads(Path("fast.toml").read_text())["variables"]["FAST"] == "1"
    assert stat.S_IMODE(os.stat("fast.private.toml").st_mode) == 0o600
    assert "fast.private.toml" in done.stdout + done.stderr

    Path("child.toml").write_text('inherits = "fast.toml"\n')
    for use in (
        ["gate", "fast.toml", "-n", 1],
        ["gate", "child", "-n", 1],
        ["run", "--no-peak", "--preset", "fast"],
        ["tune", "--preset", "fast.toml", "--objective", "generate_image", "--try", "FAST=0.5", "--no-diff"],
        ["gate", "tuned.toml", "-n", 1],
    ):
        Path("../received").unlink()
        outputs.opscope(*use)
        assert received() == arguments, use
    outputs.opscope("flags", "explain", "fast.toml")
    assert_no_leaks(holding(outputs.texts(), KEY))


def test_a_preset_without_its_private_file_says_so_and_runs_nothing(outputs):
    outputs.opscope(*TUNE, "--no-diff", "--", *stand_in("engine"), "--api-key", KEY)
    Path("tuned.private.toml").unlink()
    Path("../received").unlink()
    done = outputs.opscope("gate", "tuned.toml", "-n", 1, check=False)
    assert done.returncode == 2 and "tuned.private.toml" in done.stderr
    assert not Path("../received").exists()


def test_a_servers_preset_is_gated_without_its_key():
    words = [f'"{word}"' for word in (llama().programs / "llama-server", "-m", assets.synthetic_model("tiny"), "-t", 1)]
    words += ['"--port"', '{ private = "port" }', '"--api-key"', '{ private = "api-key" }']
    Path("server.toml").write_text(f'private_file = "server.private.toml"\ncommand = [{", ".join(words)}]\n')
    done = opscope("gate", "server.toml", "-n", 1, "--bench", "-p 0 -n 4 -r 1")
    assert "pass" in done.stdout.lower() and "not valid" not in done.stderr
    refused = opscope("run", "--preset", "server.toml", check=False)
    assert refused.returncode == 2 and "port = " in refused.stderr and "api-key = " in refused.stderr


def test_diff_names_the_options_whose_values_it_cannot_compare():
    for name in ("a", "b"):
        opscope("run", "-q", "-o", name, "--", *driver("tiny", "--own-option", f"long value {name}"), stdin="d 4\n")
    assert "Nothing that is stored. The values of --own-option" in opscope("diff", "a", "b").stdout


def test_frames_that_differ_only_in_their_folders_stay_apart():
    Path("stacks.folded").write_text("main;g (/opt/b/__init__.py:1) 7\nmain;g (/opt/c/__init__.py:1) 9\n")
    lines = opscope("export", "stacks.folded", "--to", "folded", "-o", "-").stdout.splitlines()
    assert sorted(int(line.split()[-1]) for line in lines) == [7, 9] and "opt" not in "".join(lines)


def test_a_preset_with_nothing_private_is_one_file_and_keeps_what_was_tried(outputs):
    start = stand_in("engine", '[ "$MODE" != winged-horse ] || FAST=1')
    flags = ["--objective", "generate_image", "--try", "MODE=winged-horse", "--no-diff", "--format", "json"]
    done = outputs.opscope("tune", *flags, "--", *start, "-t", 2)
    assert json.loads(done.stdout)["summary"]["winner"] == "MODE=winged-horse"
    assert tomllib.loads(Path("tuned.toml").read_text())["variables"] == {"MODE": "winged-horse"}
    assert not Path("tuned.private.toml").exists()


def test_the_last_words_of_a_failed_run_are_quoted_without_its_key(outputs):
    fails = 'if [ "$FAST" = 2 ]; then echo "error: cannot start with $*" >&2; exit 1; fi'
    command = [*stand_in("engine", f"{KEEPS_JOURNAL}; {fails}"), "--api-key", KEY]
    outputs.opscope("tune", "--objective", "generate_image", "--try", "FAST=2,1", "--no-diff", "--", *command)
    verdicts = ["--json", "gate.json", "--junit", "gate.xml"]
    done = outputs.opscope("gate", "--max", "wall=99s", *verdicts, "--", *command, env={"FAST": 2}, check=False)
    assert done.returncode == 1
    texts = outputs.texts()
    assert all("cannot start" in texts[name] for name in ("journal/trials.tsv", "gate.json", "gate.xml"))
    assert_no_leaks(holding(texts, KEY))
