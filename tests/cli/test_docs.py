"""The docs' `sh` and `python` blocks are run. Their other commands need long or real data."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

import rgscale
from rgscale.cli.main import app
from rgscale.core.columns import COLUMNS
from rgscale.training.grid import BUILT_IN, GridFile, load_grid
from rgscale.training.recipe import FinderRecipe, Recipe

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_a_pages_blocks_run_in_turn_in_an_empty_folder(page, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for language, text in blocks(page):
        line = ["bash", "-euc", text] if language == "sh" else [sys.executable, "-c", text]
        options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "text": True}
        done = subprocess.run(line, capture_output=True, **options)
        assert done.returncode == 0, f"{text}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES)
def test_every_command_parses_and_every_link_leads_somewhere(page):
    text = PAGES[page].read_text().replace("\\\n", "")
    for line in re.findall(r"^ *(?:\./dev )?rgscale ([a-z]+ .*--.*)", text, re.M):
        verb, *arguments = shlex.split(line, comments=True)
        options = get_command(app).commands[verb].make_context(verb, arguments).params
        if "grid" in options and "/" not in options["grid"]:
            load_grid(options["grid"], {}, {})
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_docs_name_every_column_flag_grid_and_key():
    pages = {
        "catalogue.md": [*COLUMNS, *(flag.name for flag in rgscale.Flag)],
        "training.md": [
            *Recipe.model_fields,
            *GridFile.model_fields,
            *(g.stem for g in BUILT_IN.iterdir()),
        ],
        "finders.md": FinderRecipe.model_fields.keys() - Recipe.model_fields.keys(),
    }
    for page, names in pages.items():
        text = PAGES[page].read_text()
        assert [name for name in names if not re.search(rf"`\[?{name}\b", text)] == []
