"""Converts a Whisper checkpoint from the model hub to the file that whisper.cpp reads."""

import json
import re
import struct
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

FILES = ["config.json", "preprocessor_config.json", "vocab.json", "model.safetensors"]

# Applied in order.
RENAMES = [
    (r"^model\.", ""),
    (r"\.layers\.", ".blocks."),
    (r"encoder\.layer_norm", "encoder.ln_post"),
    (r"decoder\.layer_norm", "decoder.ln"),
    (r"embed_positions\.weight", "positional_embedding"),
    (r"embed_tokens", "token_embedding"),
    (r"self_attn", "attn"),
    (r"encoder_attn", "cross_attn"),
    (r"final_layer_norm", "mlp_ln"),
    (r"_layer_norm", "_ln"),
    (r"fc1", "mlp.0"),
    (r"fc2", "mlp.2"),
    (r"q_proj", "query"),
    (r"k_proj", "key"),
    (r"v_proj", "value"),
    (r"out_proj", "out"),
]


def _token_bytes(vocabulary: dict[str, int]) -> list[bytes]:
    """GPT-2's tokenizer writes each unprintable byte as a letter from U+0100 on."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    byte_of = {chr(byte): byte for byte in printable} | {chr(256 + at): byte for at, byte in enumerate(others)}
    return [bytes(byte_of[letter] for letter in token) for token in sorted(vocabulary, key=vocabulary.__getitem__)]


def convert(path: Path, files: dict[str, Path]) -> None:
    config, features, vocabulary = (json.loads(files[name].read_text()) for name in FILES[:3])
    sizes = ["vocab_size", "max_source_positions", "d_model", "encoder_attention_heads", "encoder_layers"]
    sizes += ["max_target_positions", "d_model", "decoder_attention_heads", "decoder_layers", "num_mel_bins"]
    filters = np.array(features["mel_filters"], dtype=np.float32)
    tokens = _token_bytes(vocabulary)
    with path.open("wb") as file:
        file.write(b"lmgg" + struct.pack("<11i", *(config[key] for key in sizes), 1))
        file.write(struct.pack("<2i", *filters.shape) + filters.tobytes() + struct.pack("<i", len(tokens)))
        file.writelines(struct.pack("<i", len(token)) + token for token in tokens)
        for name, values in load_file(files["model.safetensors"]).items():
            for pattern, replacement in RENAMES:
                name = re.sub(pattern, replacement, name)
            is_half = values.ndim > 1 and "positional" not in name
            shape = (1, *values.shape) if re.search(r"conv\d\.bias", name) else values.shape[::-1]
            file.write(struct.pack(f"<{3 + len(shape)}i", len(shape), len(name), is_half, *shape) + name.encode())
            file.write(values.astype(np.float16 if is_half else np.float32).tobytes())
