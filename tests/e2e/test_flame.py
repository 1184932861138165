"""Flame graphs of ggml captures."""

import shutil
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import FIXTURES, by_name, report

SVG = "{http://www.w3.org/2000/svg}"


@pytest.mark.parametrize("fixture", ["cpu-moe", "cuda-sampled"])
def test_stacks_are_phase_layer_and_op_and_add_up_to_the_rows(fixture):
    shutil.copy(FIXTURES / f"{fixture}.opscope", "run.opscope")
    result = report("run.opscope", "--flame", "--top", "0")
    stacks = dict(line.rsplit(" ", 1) for line in Path("run.opscope.flame.folded").read_text().splitlines())
    assert any(stack.startswith("decode;layer 1;MUL_MAT") for stack in stacks)
    assert stacks == {row["stack"]: str(row["self_ns"] // 1000) for row in result["flame"]}
    by_op, by_row = Counter(), Counter()
    for row in result["flame"]:
        by_op[row["stack"].rsplit(";", 1)[1]] += row["self_ns"]
    for row in result["rows"]:
        by_row[row["name"]] += row["total_ns"]
    assert +by_op == pytest.approx(+by_row, abs=len(stacks))

    frames = ElementTree.parse("run.opscope.flame.svg").findall(f"{SVG}g")
    widths = {frame[0].text.split("\n")[0]: float(frame[1].get("width")) for frame in frames}
    decode_share = by_name(result["phases"])["decode"]["total_ns"] / by_row.total()
    assert widths["decode"] / widths["all"] == pytest.approx(decode_share, abs=0.01)
