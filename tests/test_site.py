"""The manual builds as a site with no warning, and needs no network."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import paribus as pb

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    command = [sys.executable, "-m", "sphinx", "-q", "-W", DOCS, folder]
    built = subprocess.run(command, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    return folder


def test_nothing_is_loaded_from_elsewhere(site):
    loaded = r"""(?:\bsrc=|<link\b[^>]*\bhref=|url\(|@import\s)\s*["']?((?:https?:)?//[^"'\s)]+)"""
    files = [*site.rglob("*.html"), *site.rglob("*.css")]
    assert len(files) > len(list(DOCS.rglob("*.md")))
    assert [url for file in files for url in re.findall(loaded, file.read_text("utf-8"))] == []


def test_the_references_hold_every_public_name_and_subcommand(site):
    api = (site / "api.html").read_text("utf-8")
    assert [name for name in pb.__all__ if f'id="paribus.{name}"' not in api] == []
    assert 'id="paribus.audit.find_duplicates"' in api
    assert 'id="InstrumentEffect.first_stage_f"' in api
    commands = (site / "commands.html").read_text("utf-8")
    assert 'id="paribus-fairness-thresholds"' in commands
    assert "--break-even" in commands


def test_search_works_offline_from_a_folder(site, page):
    page.goto((site / "search.html").as_uri() + "?q=compliers")
    page.wait_for_selector("ul.search a[href^='instruments.html']")
    assert page.locator("ul.search a").count() > 1
