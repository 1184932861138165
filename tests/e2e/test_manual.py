"""The manual's commands run, and its links lead somewhere."""

import os
import re
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from scripts import assets
from support import BUILD, FIXTURES, execute, llama

ROOT = assets.REPOSITORY
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")])

# Commands of the README that do not end by themselves, or need more than a model. Other tests run their like.
NOT_RUN = re.compile(r"^(pip|make) |ollama serve|pidof|--prefix|opscope tune|-- llama-server|sd-cli")


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors_of(page):
    """As GitHub makes them from headings."""
    tokens = tokens_of(page)
    headings = [text for before, text in zip(tokens, tokens[1:], strict=False) if before.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", heading.content.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_a_file_and_a_heading(page):
    inline = [child for token in tokens_of(page) for child in token.children or []]
    links = [link for child in inline if (link := child.attrGet("href") or child.attrGet("src"))]
    broken = []
    for link in (link for link in links if "://" not in link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def commands_of(page):
    """The lines of each shell block, unless a comment such as `<!-- needs a phone -->` stands before it."""
    tokens = tokens_of(ROOT / page)
    return [
        command
        for before, block in zip(tokens, tokens[1:], strict=False)
        if block.type == "fence" and block.info == "sh" and not before.content.startswith("<!-- needs")
        for command in block.content.replace("\\\n", "").splitlines()
        if command and not (page == "README.md" and NOT_RUN.search(command))
    ]


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("README.md", ["Time by op", "Time by layer", "Time per token"]),
        ("docs/tutorial.md", ["Phases", "Time by op", "Time per token", "Checks"]),
        ("docs/functions.md", ["Time by function", "Imbalance between threads"]),
        ("docs/bench.md", ["Time of one call", "| agree |"]),
        ("docs/recipes.md", ["Slowest requests", "Speculation", "(drafting)", "MUL_MAT", "aten::addmm"]),
    ],
)
def test_a_pages_commands_run_in_order(page, printed):
    Path("model.gguf").symlink_to(assets.synthetic_model("tiny-words"))
    Path("draft.gguf").symlink_to(assets.synthetic_model("thin-words"))
    shutil.copy(FIXTURES / "import" / "kineto.json", "trace.json")
    stock, newest = (llama(build).programs for build in ("9222", "newest"))
    Path("old").symlink_to(stock)
    Path("new").symlink_to(newest)
    path = os.pathsep.join(map(str, [BUILD, newest, os.environ["PATH"], stock]))
    output = ""
    for command in commands_of(page):
        done = execute(["sh", "-c", command], env={"PATH": path, "BROWSER": "true"}, check=False)
        # A verdict on speed depends on the machine, but it must be reached.
        is_verdict = re.search(r"--fail-above|--min ", command) and re.search(r"verdict|finished +pass", done.stdout)
        assert done.returncode == 0 or is_verdict, f"{command}\n{done.stdout}\n{done.stderr}"
        output += done.stdout + done.stderr
    assert [text for text in printed if text not in output] == []
