"""The manual's commands run, and its links lead somewhere."""

import os
import re
import shlex
import shutil
import signal
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from test_attach import pytestmark as needs_ptrace

from scripts import assets, ollama
from scripts.scraping import fetch, free_port
from scripts.serving import serving
from support import BUILD, FIXTURES, OPSCOPE, environment, execute, llama

ROOT = assets.REPOSITORY
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")])

# The README's commands that set opscope up, or need another machine or program. Other tests run their like.
NOT_RUN = re.compile(r"^(pip|make) |--prefix|sd-cli")
# Those that have tests of their own below, since they need a server, or a limit on their time.
NEEDS_HELP = re.compile(r"ollama serve|llama-server|opscope tune")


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
        if page == "README.md" and NEEDS_HELP.search(command):
            continue
        done = execute(["sh", "-c", command], env={"PATH": path, "BROWSER": "true"}, check=False)
        # A verdict on speed depends on the machine, but it must be reached.
        is_verdict = re.search(r"--fail-above|--min ", command) and re.search(r"verdict|finished +pass", done.stdout)
        assert done.returncode == 0 or is_verdict, f"{command}\n{done.stdout}\n{done.stderr}"
        output += done.stdout + done.stderr
    assert [text for text in printed if text not in output] == []


def readme_commands(pattern, substitutes=None):
    """As words. `substitutes` replace what a test cannot choose, such as a port or a process."""
    found = [command for command in commands_of("README.md") if re.search(pattern, command)]
    assert found
    for text, substitute in (substitutes or {}).items():
        found = [command.replace(text, str(substitute)) for command in found]
    Path("model.gguf").symlink_to(assets.synthetic_model("tiny-words"))
    return [[OPSCOPE, *shlex.split(command, comments=True)[1:]] for command in found]


def test_the_readmes_servers_report_their_requests():
    port = free_port()
    for words in readme_commands(r"^opscope run .*-- llama-server", {"9464": port}):
        at = words.index("llama-server")
        with serving(llama("newest").programs, None, words[:at], environment(), flags=words[at + 1 :]) as server:
            server.complete([10, 11, 12], 8)
            assert "--metrics" not in words or "opscope_generated_tokens_total" in fetch(port)
            os.killpg(server.process.pid, signal.SIGINT)
            assert server.process.wait(120) == 0
        assert "Requests" in Path("server.log").read_text()


@needs_ptrace
def test_the_readme_looks_into_a_server_that_is_running():
    with serving(llama("newest").programs, assets.synthetic_model("tiny-words")) as server, server.kept_busy(2):
        for words in readme_commands("pidof", {"$(pidof llama-server)": server.process.pid, " 10 ": " 2 "}):
            done = execute([*words, *([8] if words[1] == "top" else [])])
            assert "MUL_MAT" in done.stdout + done.stderr


def test_the_readme_profiles_ollama():
    ((*prefix, _, _),) = readme_commands("-- ollama serve")
    with ollama.serving(Path("model.gguf"), "llama.cpp", prefix, environment()) as server:
        server.generate("Hello", 4)
        assert server.interrupt() == 0 and "Time by op" in server.output()


def test_the_readmes_searches_reach_a_verdict():
    path = os.pathsep.join(map(str, [llama("newest").programs, os.environ["PATH"], llama().programs]))
    # One run of the load must fit in the budget, on a slow machine too.
    briefly = {"opscope tune": "opscope tune --budget 8s", "--clients": "--request-count 8 --output-tokens 4 --clients"}
    for words in readme_commands("^opscope tune", briefly):
        done = execute(words, env={"PATH": path}, check=False)
        assert done.returncode in (0, 3) and "Candidates" in done.stdout, done.stdout + done.stderr
