"""The manual's examples run.

Each page runs top down in a copy of `examples/`. Its `python` blocks share one namespace. In its
`console` blocks, lines that start with `$ paribus` must succeed, unless they end in
`# exit status N`. A `text` block that follows either must appear in what that block printed,
apart from white space and `...`. `<!-- data: folder/file -->` copies a reference data file in.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
RUNNABLE = [page for page in PAGES if re.search("```(python|console)", page.read_text("utf-8"))]


def run_commands(code, cli):
    printed = ""
    for line in code.replace("\\\n", " ").splitlines():
        if line.startswith("$ paribus"):
            expected = re.search(r"# exit status (\d)$", line)
            run = cli(*shlex.split(line, comments=True)[2:])
            assert run.status == (int(expected[1]) if expected else 0), f"{line}\n{run.err}"
            printed += run.out + run.err
    return printed


@pytest.mark.parametrize("path", RUNNABLE, ids=lambda path: path.name)
def test_examples_run_and_print_what_the_page_shows(
    path, examples, tmp_path, monkeypatch, capsys, cli, request
):
    text = path.read_text("utf-8")
    shutil.copytree(examples, tmp_path, dirs_exist_ok=True)
    shutil.copytree(examples, tmp_path / "examples")
    for name in re.findall(r"<!-- data: (\S+) -->", text):
        shutil.copy(request.getfixturevalue("shared") / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    namespace, printed = {"__name__": "__main__"}, None
    for language, code in BLOCK.findall(text):
        if language == "python":
            exec(compile(code, str(path), "exec"), namespace)
            printed = capsys.readouterr().out
        elif language == "console":
            printed = run_commands(code, cli)
        else:
            if language == "text" and printed:
                for piece in code.split("..."):
                    assert " ".join(piece.split()) in " ".join(printed.split())
            printed = None


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere(path):
    prose = BLOCK.sub("", path.read_text("utf-8"))
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", prose)
    assert [target for target in targets if not (path.parent / target).exists()] == []
