import json
import re
from pathlib import Path

import pytest
from stand_ins import ECHO, HOSTILE, as_json, refusal, script, shared_file

from scripts import assets
from support import driver, execute, opscope, record, report

OLD, NEW = "GGML_OPENCL_MLDRIFT", "GGML_OPENCL_REPLAY_FA"
BACKEND = "SD_QCOM_ML_VAE_HOST_ATTN_BACKEND"


def problems(*arguments, **variables):
    done = opscope("flags", "check", "--format", "json", *arguments, env=variables, check=False)
    found = json.loads(done.stdout)["problems"]
    assert done.returncode == (1 if found else 0)
    return found


def test_the_adreno_document_resolves_as_it_says():
    text = shared_file("reference/adreno-flags.md").read_text()
    known = {flag["name"]: flag for flag in as_json("flags", "list")["flags"]}
    tables, presets = text.split("6) Accepted Presets")
    rows = re.findall(r"^((?:GGML|SD)_\w+) (\S+)", tables, re.M)
    assert len(rows) == 32
    for name, default in rows:
        assert (known[name]["default"] or "unset") == default.removesuffix("(auto)"), name
    switches = re.findall(r"^(--[\w-]+)", tables, re.M)
    assert [known[name]["kind"] for name in switches] == ["command-line"] * 4
    renames = re.findall(r"• (\w+) -> (\w+)", tables)
    assert len(renames) == 16
    Path("old.sh").write_text("".join(f"export {old}=1\n" for old, _ in renames))
    opscope("flags", "migrate", "--write", "old.sh")
    assert Path("old.sh").read_text() == "".join(f"export {new}=1\n" for _, new in renames)
    for old, new in renames:
        assert known[new]["old_names"] == old
    assert known[BACKEND]["old_values"] == "mldrift → replay"
    assert known[BACKEND]["values"] == "one of ggml, opencl, cpu, replay"

    variables, arguments = {}, []
    steps = re.findall(r"^(Step\d+) \(.*?<(\d+)s\)(.*?)(?=^Step|^7\))", presets, re.M | re.S)
    assert len(steps) == 3
    for name, seconds, body in steps:
        variables, arguments = (variables, arguments) if "keep Step28" in body else ({}, [])
        variables |= dict(re.findall(r"• (\w+)=(\S+)", body))
        arguments += " ".join(re.findall(r"• (--.*)", body)).split()
        preset = as_json("flags", "explain", name)["summary"]
        assert preset["variables"] | dict.fromkeys(preset["built_with"], "1") == variables
        assert (preset["arguments"], preset["command"]) == (arguments, [])
        assert preset["max"] == {"generate_image": f"{seconds}s"}


@pytest.mark.parametrize(
    "variables, kind, words",
    [
        ({NEW: 0, OLD: 1}, "old-and-new", "new name wins by the document, but the code turns it on"),
        ({OLD: 1}, "old-name", NEW),
        ({"GGML_OPENCL_REPLAY": 1}, "typo", f"did you mean {NEW}?"),
        ({"GGML_CUDA_DISABLE_GRAPH": 1}, "typo", "did you mean GGML_CUDA_DISABLE_GRAPHS?"),
        ({"GMML_VK_DISABLE_F16": 1}, "typo", "did you mean GGML_VK_DISABLE_F16?"),
        ({"GGML_CUDA_DISABLE_GRAPHS": 0}, "still-on", "Unset it"),
        ({"SD_OCL_Q4_GEMM_F32_ACT_NO_AUTO": 0}, "still-on", "set at all"),
        ({NEW: "false"}, "still-on", "not starting with 0"),
        ({"SD_QCOM_ML_VAE_PREPARE": "off"}, "still-on", "Set it to 0"),
        ({"LLAMA_GRAPH_REUSE_DISABLE": "true"}, "still-off", "non-zero integer"),
        ({"GGML_OPENCL_USE_ADRENO_KERNELS": 1}, "build-time", "compiled"),
        ({"GGML_OPENCL_SOA_Q": 1}, "build-time", "compiled"),
        ({"SD_QCOM_ML_VAE_DISABLE_MNN_ATTN": 1}, "hard-coded", "does nothing"),
        ({"SD_QCOM_ML_VAE_FALLBACK_ATTN_16384": 0}, "hard-coded", "does nothing"),
        ({BACKEND: "mldrift", "SD_QCOM_ML_VAE_HOST_ATTN": 1}, "old-value", "replay"),
        ({BACKEND: "opncl", "SD_QCOM_ML_VAE_HOST_ATTN": 1}, "bad-value", "did you mean opencl?"),
        ({"SD_QCOM_ML_VAE_TILE_OVERLAP": "0,25", "SD_QCOM_ML_VAE_TRY_TILED": 1}, "bad-value", "a number from 0"),
        ({"GGML_OPENCL_REPLAY_DYNAMIC_4352": 1}, "requires", NEW),
        ({"GGML_VK_FORCE_MMVQ": 1, "GGML_VK_DISABLE_MMVQ": 1}, "conflict", "GGML_VK_DISABLE_MMVQ"),
        ({"GGML_GO_FASTER": 1}, "unknown", "registry"),
    ],
)
def test_check_names_each_mistake(variables, kind, words):
    [found] = problems(**variables)
    assert found["id"] == kind and words in found["text"]


def test_check_passes_what_is_right():
    variables = {NEW: 1, "GGML_CUDA_DISABLE_GRAPHS": 1, "GGML_HEXAGON_ARCH": 75, "LLAMA_DIR": "/x", "SD_CARD": "/y"}
    assert problems("--", "no-such/llama-bench", "-t", "1-8*2", "-ngl", "0,99", "-fa", "0,1", **variables) == []


def test_check_reads_switches_by_their_program():
    found = problems("--", "taskset", "3", "llama-server", "-ub", "big", "--flash-atn", "-p", "x")
    assert [(p["id"], p["flag"]) for p in found] == [("bad-value", "-ub"), ("typo", "--flash-atn")]
    assert [p["id"] for p in problems("--", "whisper-cli", "-p", "x")] == ["bad-value"]


def test_check_looks_in_the_programs_libraries():
    variables = {
        "GGML_CUDA_DISABLE_GRAPHS": 1,
        "LLAMA_GRAPH_REUSE_DISABLE": 1,
        "GGML_SCHED_DEBUG": 0,
        "OMP_PROC_BIND": "true",
    }
    found = problems("--", assets.stock_llama() / "bin" / "llama-bench", **variables)
    assert [(p["id"], p["flag"]) for p in found] == [("not-in-program", "GGML_CUDA_DISABLE_GRAPHS")]
    assert problems("--", "sh", **variables) == []


def test_check_of_a_preset_follows_inheritance_and_unset():
    Path("mine.toml").write_text('inherits = "Step29"\nunset = ["SD_QCOM_ML_VAE_HOST_ATTN"]\n')
    found = problems("mine.toml", SD_QCOM_ML_VAE_HOST_ATTN=1)
    assert sorted(p["id"] for p in found) == ["must-be-unset"]
    assert found[-1]["place"] == "mine.toml:2"


@pytest.mark.parametrize(
    "text, expected",
    [
        (f"# {OLD}=1\nexport {OLD}=1\ncd x\n./sd-cli\n", [("old-name", 2)]),
        (f"env -u X \\\n  GGML_CUDA_DISABLE_GRAPHS=0 ./run\n{NEW}=$1 ./run\n", [("still-on", 2)]),
        (f"adb -s 1 shell \"cd /data &&\n {NEW}=0 \\\n {OLD}=1 ./sd-cli -p 'a b'\"\n", [("old-and-new", 3)]),
        (f"export {NEW}=1\nssh -p 22 pi GGML_OPENCL_REPLAY_NO_SCALE=1 ./sd\n", [("requires", 2)]),
        (f"export GGML_OPENCL_REPLAY_NO_SCALE=1\nmkdir out\nexport {NEW}=1\n./sd\n", []),
        (f"{NEW}=1\n./sd\n", [("not-exported", 1)]),
        (f"{NEW}=1\n{OLD}=1\n", [("old-name", 2)]),
        ("cmake -B build -DGGML_CUDA=ON\nGGML_CUDA=1 make\n", []),
        (f'$Env:{OLD} = "1"\n$env:GGML_CUDA_DISABLE_GRAPHS=0\n.\\sd.exe\n', [("old-name", 1), ("still-on", 2)]),
        (f"$env:{OLD}='1'\nRemove-Item Env:\\{OLD}\n.\\sd.exe\n", []),
        (f'[Environment]::SetEnvironmentVariable("{OLD}", "1")\n', [("old-name", 1)]),
    ],
)
def test_check_reads_scripts(text, expected):
    for encoding, line_end in [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]:
        Path("script").write_bytes(text.replace("\n", line_end).encode(encoding))
        found = as_json("flags", "check", "script", status=1 if expected else 0)["problems"]
        assert [(p["id"], p["place"]) for p in found] == [(kind, f"script:{line}") for kind, line in expected]


MIGRATIONS = [
    (f"export {OLD}=1 {OLD}_NO_SCALE=1 MY_{OLD}=é  \n", f"export {NEW}=1 GGML_OPENCL_REPLAY_NO_SCALE=1 MY_{OLD}=é  \n"),
    (
        f'adb shell "{BACKEND}=\\"mldrift\\" ./sd -o mldrift"\r\n',
        f'adb shell "{BACKEND}=\\"replay\\" ./sd -o mldrift"\r\n',
    ),
    (
        f"env {BACKEND}=${{{BACKEND}:-mldrift}} sd > ${OLD}.log\n",
        f"env {BACKEND}=${{{BACKEND}:-replay}} sd > ${NEW}.log\n",
    ),
    (f"$env:{BACKEND} = 'mldrift'; echo $env:{OLD}\n", f"$env:{BACKEND} = 'replay'; echo $env:{NEW}\n"),
    (f"# {OLD}=1\n", f"# {NEW}=1\n"),
    (f"# {OLD} was renamed\n{BACKEND}=mldrift2 {OLD}_OTHER=1 cat logs/{OLD}.txt",) * 2,
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "latin-1"])
def test_migrate_changes_only_names_and_values(encoding):
    before, after = ("".join(texts).encode(encoding) for texts in zip(*MIGRATIONS, strict=True))
    path = script("run.sh", "")
    path.write_bytes(before)
    Path("link.sh").symlink_to(path)
    diff = opscope("flags", "migrate", "run.sh", stdin=b"").stdout
    assert path.read_bytes() == before and NEW.encode() in diff
    if "16" not in encoding:
        assert execute(["patch", "--binary", "-s", "-p0", "-o", "-"], stdin=diff).stdout == after
    opscope("flags", "migrate", "--write", "link.sh")
    assert path.read_bytes() == after and path.stat().st_mode & 0o777 == 0o755
    assert opscope("flags", "migrate", "run.sh").stdout == ""


@pytest.mark.parametrize(
    "name, text, why",
    [
        ("run.log", f"{OLD}=1 ./sd\n", "is a log"),
        ("output.txt", f"{OLD}=1 ./sd\n[INFO ] main.cpp:1 - done\n", "is a log"),
        ("both.sh", f"{NEW}=0 {OLD}=1 ./sd\n", "change which wins"),
        ("unset.sh", f"export {NEW}=1\nunset {OLD}\n./sd\n", "change which wins"),
        ("lost.sh", f"export {OLD}=1\nunset {NEW}\n./sd\n", "change which wins"),
        ("own.toml", f'unset = ["{OLD}"]\n[variables]\n{NEW} = "1"\n', "change which wins"),
        ("case.sh", f"{BACKEND}=mldrift\ncase ${BACKEND} in mldrift) ./sd ;; esac\n", "compares with the old value"),
        ("names.sh", f"./sd -o results/run-{OLD}-on.png > {OLD}-on.log\n", ""),
    ],
)
def test_migrate_says_what_it_leaves_alone(name, text, why):
    Path(name).write_text(text)
    assert why in opscope("flags", "migrate", "--write", name).stderr
    assert Path(name).read_text() == text


def test_a_users_registry_adds_and_replaces_flags():
    Path("mine.toml").write_text(
        '[flags]\nMY_ENGINE_FAST = { on = "set", old_names = ["MY_OLD"], purpose = "a | b" }\n'
        'GGML_CUDA_P2P = { on = "nonzero" }\n'
    )
    assert [p["id"] for p in problems("--registry", "mine.toml", MY_ENGINE_FAST=0, GGML_CUDA_P2P=0)] == ["still-on"]
    assert "MY_ENGINE_FAST" in opscope("flags", "explain", "MY_OLD", env={"OPSCOPE_FLAGS": "mine.toml"}).stdout
    assert "| MY_ENGINE_FAST | environment | a \\| b |" in opscope("flags", "doc", "--registry", "mine.toml").stdout


def test_the_manuals_reference_is_what_doc_writes():
    assert (
        opscope("flags", "doc", env={"XDG_CONFIG_HOME": "."}).stdout
        == (assets.REPOSITORY / "docs" / "flag-reference.md").read_text()
    )


@pytest.mark.parametrize(
    "text, message",
    [
        ('description = "x"\n\ncommand = ["a\n', "bad.toml:3: "),
        ("\n[varaibles]\n", "bad.toml:2: unknown key 'varaibles'; did you mean variables?"),
        ('command = "sd -p cat"\n', "bad.toml:1: command takes a list"),
        ('[gate.max]\nwall = "soon"\n', "bad.toml:2: the maximum of wall takes a time"),
        ('[variables]\n"A B" = 1\n', "bad.toml:2: 'A B' is not"),
        ('\ninherits = "nowhere"\n', "bad.toml:2: there is no preset 'nowhere'"),
        ('inherits = "sub/other.toml"\n', "sub/other.toml:3: inheritance cycle: bad.toml → sub/other.toml → "),
        ("a" + ".a" * 100_000 + " = 1\n", "bad.toml:1: "),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_preset_names_its_file_and_line(text, message):
    Path("sub").mkdir()
    Path("sub/other.toml").write_text('\n\ninherits = "../bad.toml"\n')
    Path("bad.toml").write_text(text)
    assert message in refusal("run", "--preset", "bad.toml", "--", "true")


def test_a_bad_registry_names_its_file_and_line():
    Path("bad.toml").write_text('[flags.A]\npurpose = "x"\non = "maybe"\n')
    assert "bad.toml:3: on is one of set, " in refusal("flags", "list", "--registry", "bad.toml")


def test_a_preset_passes_values_unchanged_and_prints_a_line_that_does_too():
    variables = "".join(f"V{i} = '''{value}'''\n" for i, value in enumerate(HOSTILE))
    arguments = ", ".join(f"'''{value}'''" for value in HOSTILE)
    Path("p.toml").write_text(
        f"command = ['{script('echo', ECHO)}']\narguments = [{arguments}]\n[variables]\n{variables}"
    )
    expected = "\0".join(HOSTILE * 2) + "\0"
    assert opscope("run", "-q", "--preset", "p").stdout == expected
    assert execute(["sh", "-c", opscope("run", "--preset", "p.toml", "--print").stdout]).stdout == expected
    assert not Path("injected").exists()


def test_a_preset_overrides_its_parent_and_removes_old_names():
    Path("p.toml").write_text(
        f'inherits = "step29"\narguments = ["--cond-crossattn", "mine"]\n'
        f'unset = ["GGML_OPENCL_SOA_Q"]\n[variables]\n{NEW} = 0\n'
    )
    program = script("sd-cli", 'echo "$@"; env | grep ^GGML_OPENCL | sort')
    done = opscope("run", "-q", "--preset", "p.toml", "--", program, "-p", "cat", env={OLD: 1, "GGML_OPENCL_SOA_Q": 1})
    assert done.stdout.splitlines() == [
        "-p cat --diffusion-fa --disable-auto-resize-ref-image --cond-crossattn mine",
        "GGML_OPENCL_REPLAY_DYNAMIC_4352=1",
        f"{NEW}=0",
    ]
    assert f"{OLD} is removed" in done.stderr


def test_run_warns_and_stores_the_flags_in_effect():
    Path("mine.toml").write_text("[flags]\nMY_ENGINE_TILE = {}\nMY_ENGINE_API_KEY = {}\n")
    variables = {"GGML_CUDA_DISABLE_GRAPHS": 0, "MY_ENGINE_TILE": 8, "MY_ENGINE_API_KEY": "secret"}
    done = record(driver(), "run.opscope", "--registry", "mine.toml", stdin="d 1\n", env=variables)
    assert "GGML_CUDA_DISABLE_GRAPHS=0 still means on" in done.stderr
    assert {"GGML_CUDA_DISABLE_GRAPHS=0", "MY_ENGINE_TILE=8", "MY_ENGINE_API_KEY=<redacted>"} <= set(
        report()["summary"]["variables"]
    )


@pytest.mark.parametrize(
    "arguments, command, line",
    [
        (["-p", "--- Sum this up"], ["llama-cli", "-p", "hello"], "llama-cli -p hello"),
        (["-ng", "input.wav"], ["whisper-cli", "-ng"], "whisper-cli -ng input.wav"),
    ],
)
def test_a_switch_that_the_command_overrides_takes_only_its_own_value_along(arguments, command, line):
    Path("p.toml").write_text(f"arguments = {json.dumps(arguments)}\n")
    assert opscope("run", "--preset", "p.toml", "--print", "--", *command).stdout == line + "\n"


def test_a_presets_old_name_wins_over_an_inherited_new_one():
    Path("p.toml").write_text(f'[variables]\n{OLD} = "0"\n')
    done = record(["sh", "-c", f'echo "${OLD} ${{{NEW}-unset}}"'], "run.opscope", "--preset", "p.toml", env={NEW: 1})
    assert done.stdout == "0 unset\n"


@pytest.mark.parametrize("name", ["step27", "step28", "step29"])
def test_a_shipped_preset_passes_the_check_and_states_the_build_that_it_needs(name):
    assert opscope("flags", "check", name).returncode == 0
    assert (
        "built with GGML_OPENCL_USE_ADRENO_KERNELS"
        in opscope("run", "--preset", name, "--print", "--", "sd-cli").stderr
    )


def test_flags_that_are_fixed_in_the_build_do_nothing_as_variables():
    Path("mine.toml").write_text("[variables]\nGGML_OPENCL_SOA_Q = 1\nSD_QCOM_ML_VAE_DISABLE_MNN_ATTN = 1\n")
    assert sorted(problem["id"] for problem in problems("mine.toml")) == ["build-time", "hard-coded"]


def test_a_batch_file_may_spell_its_commands_as_windows_allows():
    lines = ['start "srv" /b llama-server.exe -ub huge', "LLAMA-SERVER.EXE -b huge", "@SET ggml_cuda_disable_graphs=0"]
    Path("run.bat").write_text("\r\n".join([*lines, "setx GGML_VK_DISABLE_F16 0", "llama-cli.exe"]))
    done = opscope("flags", "check", "run.bat", "--format", "json", check=False)
    found = {problem["place"] for problem in json.loads(done.stdout)["problems"] if problem["id"] != "unknown"}
    assert found == {f"run.bat:{line}" for line in (1, 2, 3, 4)}
