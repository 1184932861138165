"""Writes a synthetic Stable Diffusion 1.5 checkpoint: the real shapes, with seeded random weights."""

import json
import math
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

Tensors = Iterator[tuple[str, tuple[int, ...]]]
TEXT_WIDTH = 768
TIME_WIDTH = 1280


def _layer(name: str, *shape: int) -> Tensors:
    yield f"{name}.weight", shape
    yield f"{name}.bias", shape[:1]


def _text_encoder(prefix: str) -> Tensors:
    yield f"{prefix}.embeddings.token_embedding.weight", (49408, TEXT_WIDTH)
    yield f"{prefix}.embeddings.position_embedding.weight", (77, TEXT_WIDTH)
    for layer in (f"{prefix}.encoder.layers.{index}" for index in range(12)):
        for projection in ("q", "k", "v", "out"):
            yield from _layer(f"{layer}.self_attn.{projection}_proj", TEXT_WIDTH, TEXT_WIDTH)
        for norm in (1, 2):
            yield from _layer(f"{layer}.layer_norm{norm}", TEXT_WIDTH)
        yield from _layer(f"{layer}.mlp.fc1", 4 * TEXT_WIDTH, TEXT_WIDTH)
        yield from _layer(f"{layer}.mlp.fc2", TEXT_WIDTH, 4 * TEXT_WIDTH)
    yield from _layer(f"{prefix}.final_layer_norm", TEXT_WIDTH)


def _unet_residual(name: str, inputs: int, outputs: int) -> Tensors:
    yield from _layer(f"{name}.in_layers.0", inputs)
    yield from _layer(f"{name}.in_layers.2", outputs, inputs, 3, 3)
    yield from _layer(f"{name}.emb_layers.1", outputs, TIME_WIDTH)
    yield from _layer(f"{name}.out_layers.0", outputs)
    yield from _layer(f"{name}.out_layers.3", outputs, outputs, 3, 3)
    if inputs != outputs:
        yield from _layer(f"{name}.skip_connection", outputs, inputs, 1, 1)


def _unet_attention(name: str, width: int) -> Tensors:
    yield from _layer(f"{name}.norm", width)
    for end in ("in", "out"):
        yield from _layer(f"{name}.proj_{end}", width, width, 1, 1)
    block = f"{name}.transformer_blocks.0"
    for attention, context in (("attn1", width), ("attn2", TEXT_WIDTH)):
        for projection, inputs in (("q", width), ("k", context), ("v", context)):
            yield f"{block}.{attention}.to_{projection}.weight", (width, inputs)
        yield from _layer(f"{block}.{attention}.to_out.0", width, width)
    yield from _layer(f"{block}.ff.net.0.proj", 8 * width, width)
    yield from _layer(f"{block}.ff.net.2", width, 4 * width)
    for norm in (1, 2, 3):
        yield from _layer(f"{block}.norm{norm}", width)


def _unet(prefix: str) -> Tensors:
    widths = (320, 640, 1280, 1280)
    yield from _layer(f"{prefix}.time_embed.0", TIME_WIDTH, 320)
    yield from _layer(f"{prefix}.time_embed.2", TIME_WIDTH, TIME_WIDTH)
    yield from _layer(f"{prefix}.input_blocks.0.0", 320, 4, 3, 3)
    skips = [320]
    for level, width in enumerate(widths):
        for _ in range(2):
            yield from _unet_residual(f"{prefix}.input_blocks.{len(skips)}.0", skips[-1], width)
            if level < 3:
                yield from _unet_attention(f"{prefix}.input_blocks.{len(skips)}.1", width)
            skips.append(width)
        if level < 3:
            yield from _layer(f"{prefix}.input_blocks.{len(skips)}.0.op", width, width, 3, 3)
            skips.append(width)
    yield from _unet_residual(f"{prefix}.middle_block.0", 1280, 1280)
    yield from _unet_attention(f"{prefix}.middle_block.1", 1280)
    yield from _unet_residual(f"{prefix}.middle_block.2", 1280, 1280)
    previous = 1280
    for index in range(12):
        level, block = 3 - index // 3, f"{prefix}.output_blocks.{index}"
        yield from _unet_residual(f"{block}.0", previous + skips.pop(), previous := widths[level])
        if level < 3:
            yield from _unet_attention(f"{block}.1", previous)
        if level > 0 and index % 3 == 2:
            yield from _layer(f"{block}.{2 if level < 3 else 1}.conv", previous, previous, 3, 3)
    yield from _layer(f"{prefix}.out.0", 320)
    yield from _layer(f"{prefix}.out.2", 4, 320, 3, 3)


def _vae_residual(name: str, inputs: int, outputs: int) -> Tensors:
    for index, width in ((1, inputs), (2, outputs)):
        yield from _layer(f"{name}.norm{index}", width)
        yield from _layer(f"{name}.conv{index}", outputs, width, 3, 3)
    if inputs != outputs:
        yield from _layer(f"{name}.nin_shortcut", outputs, inputs, 1, 1)


def _vae_decoder(prefix: str) -> Tensors:
    yield from _layer(f"{prefix}.post_quant_conv", 4, 4, 1, 1)
    decoder = f"{prefix}.decoder"
    yield from _layer(f"{decoder}.conv_in", 512, 4, 3, 3)
    for block in (1, 2):
        yield from _vae_residual(f"{decoder}.mid.block_{block}", 512, 512)
    yield from _layer(f"{decoder}.mid.attn_1.norm", 512)
    for projection in ("q", "k", "v", "proj_out"):
        yield from _layer(f"{decoder}.mid.attn_1.{projection}", 512, 512, 1, 1)
    previous = 512
    for level, width in ((3, 512), (2, 512), (1, 256), (0, 128)):
        for block in range(3):
            yield from _vae_residual(f"{decoder}.up.{level}.block.{block}", previous, previous := width)
        if level > 0:
            yield from _layer(f"{decoder}.up.{level}.upsample.conv", width, width, 3, 3)
    yield from _layer(f"{decoder}.norm_out", 128)
    yield from _layer(f"{decoder}.conv_out", 3, 128, 3, 3)


def tensors() -> Tensors:
    """There is no VAE encoder."""
    yield from _text_encoder("cond_stage_model.transformer.text_model")
    yield from _unet("model.diffusion_model")
    yield from _vae_decoder("first_stage_model")


def write_synthetic(path: Path) -> None:
    """As safetensors, in f16: 2 GB."""
    header, offset = {}, 0
    for name, shape in tensors():
        header[name] = {
            "dtype": "F16",
            "shape": shape,
            "data_offsets": [offset, offset := offset + 2 * math.prod(shape)],
        }
    text = json.dumps(header).encode()
    noise = np.random.default_rng(1).standard_normal(100_003)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for name, shape in tensors():
            # Scaled so that activations keep their size from layer to layer.
            pattern = noise / math.sqrt(math.prod(shape[1:])) if len(shape) > 1 else np.full(1, float("weight" in name))
            np.resize(pattern.astype(np.float16), math.prod(shape)).tofile(file)
