"""Writes GGUF files of language models: synthetic ones of any size, and SmolLM2 from its published weights."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    hidden: int
    heads: int
    kv_heads: int
    vocabulary: int
    experts: int = 0
    experts_used: int = 2
    window: int = 0  # makes it a Gemma 3: five layers in six have this sliding window, and the output is the embeddings
    only_words: bool = (
        False  # whether its likeliest token is never a lone byte, which servers hold back as broken UTF-8
    )

    def tensors(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Names and NumPy shapes."""
        kv_width = self.width // self.heads * self.kv_heads
        stack, suffix = ((self.experts,), "_exps") if self.experts else ((), "")
        yield "token_embd", (self.vocabulary, self.width)
        for layer in range(self.layers):
            shapes = {
                "attn_norm": (self.width,),
                "attn_q": (self.width, self.width),
                "attn_k": (kv_width, self.width),
                "attn_v": (kv_width, self.width),
                "attn_output": (self.width, self.width),
                "ffn_norm": (self.width,),
                f"ffn_gate{suffix}": (*stack, self.hidden, self.width),
                f"ffn_up{suffix}": (*stack, self.hidden, self.width),
                f"ffn_down{suffix}": (*stack, self.width, self.hidden),
            }
            if self.experts:
                shapes["ffn_gate_inp"] = (self.experts, self.width)
            if self.window:
                shapes |= dict.fromkeys(("post_attention_norm", "post_ffw_norm"), (self.width,))
                shapes |= dict.fromkeys(("attn_q_norm", "attn_k_norm"), (self.width // self.heads,))
            yield from ((f"blk.{layer}.{name}", shape) for name, shape in shapes.items())
        yield "output_norm", (self.width,)
        if not self.window:
            yield "output", (self.vocabulary, self.width)


SHAPES = {
    "tiny": Shape(4, 256, 512, 4, 2, 1024),
    "tiny-moe": Shape(4, 256, 512, 4, 2, 1024, experts=8),
    "tiny-words": Shape(4, 256, 512, 4, 2, 1024, only_words=True),
    "tiny-window": Shape(12, 256, 512, 4, 2, 1024, window=256),
    "thin": Shape(32, 64, 64, 1, 1, 1024),  # as many ops a token as 8B, in far less time
    "thin-words": Shape(32, 64, 64, 1, 1, 1024, only_words=True),
    "wordy": Shape(2, 64, 64, 1, 1, 128256, only_words=True),  # the vocabulary of 8B, for sampling
    "deep-words": Shape(30, 576, 1536, 9, 3, 1024, only_words=True),  # 135M's layers, with next to no sampling
    "135M": Shape(30, 576, 1536, 9, 3, 49152),
    "1B": Shape(16, 2048, 8192, 32, 8, 128256),
    "1B-words": Shape(16, 2048, 8192, 32, 8, 128256, only_words=True),
    "500M": Shape(26, 1280, 3584, 20, 4, 24000),
    "1.5B": Shape(28, 1536, 8960, 12, 2, 64000),
    "narrow-moe": Shape(24, 768, 1280, 12, 4, 24000, experts=8),
    "350M": Shape(22, 896, 4864, 14, 2, 16000),
    "400M": Shape(16, 1536, 3584, 12, 4, 20000),
    "deep-moe": Shape(28, 640, 1024, 10, 2, 20000, experts=10, experts_used=3),
    "700M": Shape(24, 1536, 4096, 12, 4, 32000),
    "8B": Shape(32, 4096, 14336, 32, 8, 128256),
    "moe": Shape(24, 2048, 256, 16, 4, 32000, experts=32, experts_used=4),
}


def _start(path: Path, name: str, shape: Shape, weight_type: str, rope_base: float) -> Any:
    writer = gguf.GGUFWriter(path, "gemma3" if shape.window else "llama")
    writer.add_name(name)
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{weight_type}"])
    writer.add_context_length(8192)
    writer.add_block_count(shape.layers)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.hidden)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_vocab_size(shape.vocabulary)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_dimension_count(shape.width // shape.heads)
    writer.add_rope_freq_base(rope_base)
    if shape.window:
        writer.add_sliding_window(shape.window)
    if shape.experts:
        writer.add_expert_count(shape.experts)
        writer.add_expert_used_count(shape.experts_used)
    return writer


def _finish(writer: Any) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_synthetic_vocabulary(writer: Any, size: int) -> int:
    """Returns the number of its words, which come after the bytes."""
    kinds = gguf.TokenType
    words = [f"▁w{i}" for i in range(size - 259)]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *words])
    writer.add_token_scores([0.0] * size)
    writer.add_token_types([kinds.UNKNOWN, *[kinds.CONTROL] * 2, *[kinds.BYTE] * 256, *[kinds.NORMAL] * len(words)])
    return len(words)


def write_synthetic(path: Path, shape: Shape, weight_type: str) -> None:
    """Seeded random weights, and a vocabulary of bytes and made-up words. Its text is nonsense, but repeatable."""
    writer = _start(path, "synthetic", shape, weight_type, 10000.0)
    words = _add_synthetic_vocabulary(writer, shape.vocabulary)

    random = np.random.default_rng(1)
    stored_type = gguf.GGMLQuantizationType[weight_type]
    # Quantising billions of values is slow, so matrices repeat a pool whose length is prime.
    pool = gguf.quantize(random.normal(0, 0.02, (100_003, 32)).astype(np.float32), stored_type)
    for name, extents in shape.tensors():
        if len(extents) == 1 or name.endswith("gate_inp"):
            mean = 1 if len(extents) == 1 else 0
            writer.add_tensor(f"{name}.weight", random.normal(mean, 0.1, extents).astype(np.float32))
        else:
            rotated = np.roll(pool, int(random.integers(len(pool))), axis=0)
            blocks = np.resize(rotated, (math.prod(extents) // 32, pool.shape[1]))
            rows = blocks.reshape(*extents[:-1], -1)
            if shape.only_words and name == "output":
                rows[:-words] = 0
            writer.add_tensor(f"{name}.weight", rows, raw_dtype=stored_type)
    _finish(writer)


def write_recurrent(path: Path) -> None:
    """A synthetic Mamba with the vocabulary of `tiny-words`. Its state cannot go back by a token, as a KV cache can."""
    width, inner, state, rank, kernel, layers, vocabulary = 64, 128, 16, 4, 4, 2, SHAPES["tiny-words"].vocabulary
    writer = gguf.GGUFWriter(path, "mamba")
    writer.add_context_length(8192)
    writer.add_block_count(layers)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(0)
    writer.add_head_count(0)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_ssm_conv_kernel(kernel)
    writer.add_ssm_inner_size(inner)
    writer.add_ssm_state_size(state)
    writer.add_ssm_time_step_rank(rank)
    words = _add_synthetic_vocabulary(writer, vocabulary)
    in_layer = {
        "attn_norm.weight": (width,),
        "ssm_in.weight": (2 * inner, width),
        "ssm_conv1d.weight": (inner, kernel),
        "ssm_conv1d.bias": (inner,),
        "ssm_x.weight": (rank + 2 * state, inner),
        "ssm_dt.weight": (inner, rank),
        "ssm_dt.bias": (inner,),
        "ssm_a": (inner, state),
        "ssm_d": (inner,),
        "ssm_out.weight": (width, inner),
    }
    shapes = {f"blk.{layer}.{name}": extents for layer in range(layers) for name, extents in in_layer.items()}
    shapes |= {f"{name}.weight": (vocabulary, width) for name in ("token_embd", "output")}
    random = np.random.default_rng(1)
    for name, extents in (shapes | {"output_norm.weight": (width,)}).items():
        values = random.normal(1 if "norm" in name else -1 if name.endswith("ssm_a") else 0, 0.1, extents)
        if name == "output.weight":
            values[:-words] = 0
        writer.add_tensor(name, values.astype(np.float32))
    _finish(writer)


def _read_bfloat16(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    import safetensors

    tensors = dict(safetensors.deserialize(path.read_bytes()))  # type: ignore[no-untyped-call]
    for name, tensor in sorted(tensors.items()):
        widened = np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16
        yield name, widened.view(np.float32).reshape(tensor["shape"])


def convert_smollm2(path: Path, files: dict[str, Path], weight_type: str) -> None:
    config, tokenizer, chat = (
        json.loads(files[name].read_bytes()) for name in ("config.json", "tokenizer.json", "tokenizer_config.json")
    )
    keys = "num_hidden_layers hidden_size intermediate_size num_attention_heads num_key_value_heads vocab_size"
    shape = Shape(*(config[key] for key in keys.split()))
    writer = _start(path, "SmolLM2 135M Instruct", shape, weight_type, config["rope_theta"])
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, shape.layers)
    for published_name, values in _read_bfloat16(files["model.safetensors"]):
        name = names.get_name(published_name, try_suffixes=(".weight",))
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            # The published model rotates a head's two halves against each other; llama.cpp rotates neighbours.
            half = shape.width // shape.heads // 2
            values = values.reshape(-1, 2, half, shape.width).swapaxes(1, 2).reshape(values.shape)
        stored_type = gguf.GGMLQuantizationType["F32" if values.ndim == 1 else weight_type]
        writer.add_tensor(name, gguf.quantize(values, stored_type), raw_dtype=stored_type)
    _finish(writer)
