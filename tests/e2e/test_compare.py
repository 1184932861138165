import struct
from pathlib import Path

import numpy as np
import pytest
from stand_ins import as_json, refusal, write_png

from support import opscope


def summary(*arguments, status=0):
    return as_json("compare", *arguments, status=status)["summary"]


def assert_errors(found, a, b, peak):
    gaps = np.abs(a.astype(float) - b.astype(float))
    rmse = np.sqrt(np.mean(gaps**2))
    expected = {
        "mae": gaps.mean(),
        "rmse": rmse,
        "p99": np.percentile(gaps, 99),
        "max": gaps.max(),
        "psnr": 20 * np.log10(peak / rmse),
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected)


def write_tensor(path, array):
    header = struct.pack(f"<3i{array.ndim}i", array.ndim, 3, int(array.dtype == np.float16), *reversed(array.shape))
    Path(path).write_bytes(header + b"out" + array.tobytes())


@pytest.mark.parametrize("channels, dtype", [(1, np.uint8), (3, np.uint8), (4, np.uint8), (3, np.uint16)])
def test_images_agree_with_numpy(channels, dtype):
    peak = np.iinfo(dtype).max
    a, b = np.random.default_rng(1).integers(0, peak, (2, 20, 30, channels), dtype)
    write_png("a.png", a)
    write_png("b.png", b)
    a, b = (np.repeat(image, 3 if channels == 1 else 1, axis=2) / (peak / 255) for image in (a, b))
    assert_errors(summary("a.png", "b.png"), a, b, 255)


@pytest.mark.parametrize("dtype", ["<f2", ">f4", "<f8", "<i2", "|i1", "<u4"])
def test_tensors_agree_with_numpy_across_formats(dtype):
    a, b = np.random.default_rng(2).normal(0, 30, (2, 3, 5, 7))
    a, b = a.astype(np.float16), (np.abs(b) if "u" in dtype else b).astype(dtype)
    write_tensor("a.tensor", a[np.newaxis])
    np.save("b.npy", np.asfortranarray(b))
    assert_errors(summary("a.tensor", "b.npy"), a, b, np.ptp(a.astype(float)))


def test_every_half_reads_as_numpy_reads_it():
    halves = np.arange(65536, dtype=np.uint16).view(np.float16)
    write_tensor("a.tensor", halves)
    np.save("b.npy", halves.astype(np.float32))
    found = summary("a.tensor", "b.npy")
    assert (found["identical"], found["a_nan"], found["a_inf"], found["psnr"]) == (True, 2046, 2, None)


def test_non_finite_values_are_counted_and_break_any_limit():
    np.save("a.npy", [1.0, 2, 3, 4])
    np.save("b.npy", [1.5, np.nan, -np.inf, 4])
    found = summary("a.npy", "b.npy", "--max", "mae=100", status=1)
    assert (found["b_nan"], found["b_inf"], found["mae"], found["failed"]) == (1, 1, 0.25, True)


def test_the_difference_image_shows_where():
    a = np.zeros((4, 6), np.float32)
    b, expected = a.copy(), np.zeros((4, 6, 3), np.uint8)
    b[1, 2], b[3, 5], b[0, 0] = 3, 1, np.nan
    expected[1, 2], expected[3, 5], expected[0, 0] = (255, 255, 255), (255, 0, 0), (255, 0, 255)
    np.save("a.npy", a)
    np.save("b.npy", b)
    write_png("expected.png", expected)
    assert "largest error is at [1, 2]" in opscope("compare", "a.npy", "b.npy", "-o", "difference.png").stdout
    assert summary("expected.png", "difference.png")["identical"]


def test_text_is_compared_by_its_numbers_while_its_words_agree():
    Path("a").write_text("loss = 1.0\nlogits [2, 4e0]\n")
    Path("b").write_bytes("loss = 1.5\r\nlogits [2, 3]".encode("utf-16"))
    Path("c").write_text("loss = 1.0\nlogs [2, 4]\n")
    assert_errors(summary("a", "b", "--max", "max=1"), np.array([1, 2, 4]), np.array([1.5, 2, 3]), 3)
    found = summary("a", "c", "--max", "max=1", status=1)
    assert (found["identical"], found["first_different_line"], found["mae"]) == (False, 2, None)


def test_bad_files_are_refused_with_the_cause():
    write_png("a.png", np.zeros((4, 6, 3), np.uint8))
    write_png("turned.png", np.zeros((6, 4, 3), np.uint8))
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:45])
    Path("huge.tensor").write_bytes(struct.pack("<5i", 2, 0, 0, 2**30, 2**30))
    np.save("objects.npy", np.array([{}]))
    causes = {
        "turned.png": "6 × 4, but the output is an image of 4 × 6",
        "cut.png": "cut short",
        "huge.tensor": "limit of",
        "objects.npy": "not a plain number",
        "none.png": "No such file",
    }
    for name, cause in causes.items():
        assert cause in refusal("compare", "a.png", name)
    assert "would overwrite" in refusal("compare", "a.png", "a.png", "-o", "./a.png")


def test_brackets_and_long_identifiers_count_and_infinity_is_a_word():
    for first, second in (("f(x) == 1", "f[x] = 1"), ("id 12345678901234567890", "id 12345678901234567891")):
        Path("a").write_text(first)
        Path("b").write_text(second)
        assert not summary("a", "b", "--max", "max=0", status=1)["identical"]
    opscope("gate", "-n", 1, "--check", "c", "--", "sh", "-c", "echo To Infinity and beyond > c")
