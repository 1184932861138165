"""`flags check` on files that start a program without being a shell script."""

from pathlib import Path

import pytest
from stand_ins import as_json, refusal
from test_flags import problems

from support import opscope

SCRIPT = "export GGML_CUDA_DISABLE_GRAPHS=0\nllama-server -t 4 -ub big\n"
# Each with the lines of the variable and of the bad switch.
FILES = {
    "chat.service": (
        "[Service]\nExecStart=-/opt/llama-server -t 4 \\\n# a comment\n  -ub big\n"
        'Environment="GGML_CUDA_DISABLE_GRAPHS=0"\n',
        5,
        4,
    ),
    "Dockerfile": ('FROM llama.cpp:server\nENV GGML_CUDA_DISABLE_GRAPHS 0\nCMD ["-t", "4", \\\n "-ub", "big"]\n', 2, 4),
    "own.Dockerfile": ("FROM debian\nENV A=1 \\\n  GGML_CUDA_DISABLE_GRAPHS=0\nCMD llama-server -t 4 -ub big\n", 3, 4),
    "compose.yml": (
        "x-base: &base\n  environment:\n    GGML_CUDA_DISABLE_GRAPHS: 0\nservices:\n  chat:\n    <<: *base\n"
        "    image: llama.cpp:server-cuda\n    command:\n      - -t\n      - 4\n      - -ub\n      - big\n",
        3,
        11,
    ),
    "swap.yaml": (
        "macros:\n  server: llama-server -t 4\nmodels:\n  one:\n    env: [GGML_CUDA_DISABLE_GRAPHS=0]\n"
        "    cmd: |\n      ${server}\n      # -ub 64\n      -ub big\n",
        5,
        9,
    ),
    "start.bat": (
        "rem llama-server -ctk none\nset GGML_CUDA_DISABLE_GRAPHS=0\nC:\\llm\\llama-server.exe -t 4 ^\n  -ub big\n",
        2,
        4,
    ),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("line_end, encoding", [("\n", "utf-8"), ("\r\n", "utf-16")])
def test_the_problems_are_those_of_a_script(name, line_end, encoding):
    text, variable_line, switch_line = FILES[name]
    Path(name).write_bytes(text.replace("\n", line_end).encode(encoding))
    Path("run.sh").write_text(SCRIPT)
    result = as_json("flags", "check", name, status=1)
    assert sorted(it["text"] for it in result["problems"]) == sorted(it["text"] for it in problems("run.sh"))
    places = {it["id"]: it["place"] for it in result["problems"]}
    assert places == {"still-on": f"{name}:{variable_line}", "bad-value": f"{name}:{switch_line}"}
    assert result["summary"]["settings"] == 3


def test_a_file_without_settings_is_not_called_sound():
    Path("notes.txt").write_text("Buy a larger GPU.\n")
    Path("good.sh").write_text("llama-server -t 4 -fa on\n")
    assert opscope("flags", "check", "notes.txt").stdout.startswith("Nothing was checked")
    assert opscope("flags", "check", "good.sh").stdout == "No problems found in 2 settings.\n"


def test_a_switch_that_would_swallow_the_next():
    Path("run.sh").write_text("llama-server -fa -ub 256\nwhisper-cli -fa -t 2\n")
    assert [(it["id"], it["place"]) for it in problems("run.sh")] == [("missing-value", "run.sh:1")]


def test_a_short_switch_with_two_dashes_is_a_typo():
    assert [it["id"] for it in problems("--", "llama-server", "--ngl", "99")] == ["typo"]


def test_broken_yaml_is_refused_with_its_line():
    Path("compose.yml").write_text("services:\n  chat: [\n")
    assert "compose.yml" in (message := refusal("flags", "check", "compose.yml")) and "not valid YAML" in message
