"""Commands and variables with a marker in every value that opscope may not store."""

import os
import random
import re
import shlex
import string
from dataclasses import dataclass

from support import FIXTURES

# Each marker is new, so that a failure tells which option let it through.
MARKER = re.compile(r"zqx[a-z]{7}|7391046\d{7}", re.IGNORECASE)

# The values of these may be stored whatever they hold, so they get no marker. They are listed here, and not read from
# the registry, so that an entry which lets more text through fails the test until someone has thought about it.
LLAMA_KEPT = """
    --model --model-draft --mmproj --shard --lora --lora-scaled --control-vector --control-vector-scaled
    --cpu-mask --cpu-mask-batch --cpu-mask-draft --cpu-mask-batch-draft
    --cpu-range --cpu-range-batch --cpu-range-draft --cpu-range-batch-draft
    --device --device-draft --mmproj-device --override-tensor --override-tensor-draft --tensor-split --fit-target
    --samplers --sampling-seq --reasoning-effort --spec-type --spec-synth-rates
"""
KEPT = {
    "llama": LLAMA_KEPT,
    "llama-bench": "--model --cpu-mask --device --override-tensor --tensor-split",
    "whisper": "--model --vad-model --language --ov-e-device --dtw",
    "sd": """
        --model --diffusion-model --high-noise-diffusion-model --vae --taesd --tae --clip_l --clip_g --clip_vision
        --t5xxl --llm --llm_vision --qwen2vl --qwen2vl_vision --control-net --photo-maker --upscale-model
        --tensor-type-rules --hires-upscaler --sigmas --skip-layers --high-noise-skip-layers --cache-option --scm-mask
        --vae-tile-size --vae-relative-tile-size
    """,
}

# A program's first words, and whose options it takes. The last one is known to no registry.
PROGRAMS = {
    "llama-server": "llama",
    "llama-completion": "llama",
    "llama serve": "llama",
    "llama-bench": "llama-bench",
    "llama bench": "llama-bench",
    "whisper-cli": "whisper",
    "sd-cli": "sd",
    "engine": None,
}
WRAPPERS = ["none", "env", "sh", "taskset", "env taskset"]

MADE_UP_OPTIONS = """
    --accessToken --systemPrompt --pass --bearer --customer --notes --dsn --webhook --license --session_id -Z -qq
""".split()  # noqa: SIM905
MADE_UP_SWITCHES = ["--shiny", "--no-prompt-echo", "--key-rotation"]
VARIABLES = """
    PGPASSWORD GH_PAT DB_PASS HF_TOKEN MY_NOTES
    GGML_LICENSE GGML_OPENVINO_CACHE_DIR CUDA_OWNER HIP_CUSTOMER OMP_JOB KMP_JOB SD_STORY WHISPER_SPEAKER MTMD_CAPTION
    LLAMA_API_KEY LLAMA_CACHE LLAMA_DB_PASS LLAMA_ARG_ALIAS LLAMA_ARG_HOST LLAMA_ARG_RPC LLAMA_ARG_MODEL_URL
    LLAMA_ARG_HF_REPO LLAMA_ARG_CHAT_TEMPLATE LLAMA_ARG_CONNECT_CODE OLLAMA_HOST OLLAMA_ORIGINS OLLAMA_MODELS
""".split()  # noqa: SIM905
# Settings, whose marked values are not of their type. `flags check` warns of those.
TYPED_VARIABLES = [
    "LLAMA_ARG_CTX_SIZE",
    "LLAMA_ARG_CACHE_TYPE_K",
    "GGML_VK_FORCE_MAX_BUFFER_SIZE",
    "OLLAMA_NUM_PARALLEL",
]

SHAPES = [
    "{}",
    "Tell me about {}, please",
    "{} m.gguf",
    "--- {} ---",
    "{}==",
    "https://example.invalid/{}",
    "https://me:{}@example.invalid/m.gguf",
    "https://example.invalid/m.gguf?signature={}",
    "{}.example.invalid:8080",
    '{{"user":"{}"}}',
    "/srv/{}/notes.txt",
    "first line\n{}",
    "é{}",
    "12,{}",
]
# After a space, these can be told from an option only if the option before them is known to take text.
DASHED_SHAPES = ["-{}", "--{}"]


@dataclass(frozen=True)
class Option:
    kind: str  # as in options.txt, or `made-up`
    spelling: str


def real_options(parser):
    rows = [line.split() for line in (FIXTURES / "secrets" / "options.txt").read_text().splitlines()]
    return [
        Option(kind, spelling)
        for owner, kind, *spellings in rows
        if owner == parser and not set(spellings) & set(KEPT[parser].split())
        for spelling in spellings
    ]


class Marker:
    """Makes marked words from a seed, and remembers where each marker went."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.places = {}

    def value(self, place, dashed=False, numeric=False):
        shape = self.random.choice(SHAPES + DASHED_SHAPES * 2 * dashed + [None] * 3 * numeric)
        prefix, alphabet = ("zqx", string.ascii_lowercase) if shape else ("7391046", string.digits)
        marker = prefix + "".join(self.random.choices(alphabet, k=7))
        value = (shape or "{}").format(marker)
        self.places[marker] = f"{place}{value!r}"
        return value

    def words_for(self, option):
        name = option.spelling
        if option.kind == "switch":
            follows = self.random.random() < 0.5
            return [name, self.value(f"after the switch {name}: ", numeric=True)] if follows else [name]
        numeric = option.kind in ("text", "made-up")
        if self.random.random() < 0.3:
            return [f"{name}={self.value(f'{name}=', dashed=True, numeric=numeric)}"]
        words = [name, self.value(f"{name} ", dashed=option.kind == "text", numeric=numeric)]
        return words + [self.value("a bare word: ", numeric=True)] if self.random.random() < 0.15 else words

    def arguments(self, options):
        """These options and the made-up ones, in any order."""
        made_up = [Option("made-up", name) for name in MADE_UP_OPTIONS]
        made_up += [Option("switch", name) for name in MADE_UP_SWITCHES]
        options = self.random.sample(options + made_up, len(options) + len(made_up))
        return [word for option in options for word in self.words_for(option)]

    def variables(self):
        free = {name: self.value(f"{name}=", dashed=True, numeric=True) for name in VARIABLES}
        return free | {name: self.value(f"{name}=", dashed=True) for name in TYPED_VARIABLES}

    def wrapped(self, command, wrapper):
        if "taskset" in wrapper:
            command = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2])), *command]
        if "env" in wrapper:
            command = ["env", *(f"{name}={value}" for name, value in self.variables().items()), *command]
        if wrapper == "sh":
            key = shlex.quote(self.value("a script's export: "))
            command = ["sh", "-c", f"export LLAMA_API_KEY={key}; exec {shlex.join(command)} m.gguf"]
        return command

    def leaks(self, outputs):
        """A line for each marker that is in any of these texts, which are keyed by their names."""
        found = {}
        for name, text in outputs.items():
            for marker in set(MARKER.findall(text)):
                found.setdefault(marker.lower(), []).append(name)
        return [f"{self.places.get(marker, marker)} is in {', '.join(names)}" for marker, names in found.items()]
