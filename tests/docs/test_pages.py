"""The manual's links lead somewhere, and its lists keep up with the code."""

import itertools
import re
import sys
from urllib.parse import unquote, urlsplit

import pytest
from helpers import ROOT
from manual import PAGES, SHORT_PATH, anchors, links

sys.path.insert(0, str(ROOT / "docs"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_relative_links_and_their_anchors_resolve(page):
    for link in map(urlsplit, links(page)):
        if not link.scheme:
            target = page.parent / unquote(link.path) if link.path else page
            assert target.exists(), link.geturl()
            assert not link.fragment or unquote(link.fragment) in anchors(target), link.geturl()


def test_the_readme_links_every_page_with_the_short_path_first():
    listed = [ROOT / link for link in links(ROOT / "README.md") if link.startswith("docs/")]
    assert set(ROOT.glob("docs/*.md")) <= set(listed)
    start = listed.index(SHORT_PATH[0])
    assert listed[start : start + len(SHORT_PATH)] == SHORT_PATH


def test_the_short_path_leads_on_and_the_rest_is_marked_as_reference():
    for page, following in itertools.pairwise(SHORT_PATH):
        assert following.name in links(page)[-2:]
    for page in set(ROOT.glob("docs/*.md")) - {*SHORT_PATH, ROOT / "docs/development.md"}:
        assert page.read_text("utf-8").splitlines()[2].startswith("*Reference"), page.name


def test_the_pages_that_the_code_names_exist():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "speechpack").rglob("*.py"))
    named = set(re.findall(r"docs/[\w-]+\.md", source))
    assert named and {name for name in named if not (ROOT / name).exists()} == set()


def test_the_generated_pages_are_current():
    import generate

    for name, text in generate.pages().items():
        assert (ROOT / "docs" / name).read_text("utf-8") == text, "run: python docs/generate.py"


def test_the_docs_name_every_reason_and_layout():
    from speechpack.corpus.layouts import LAYOUTS

    source = "".join(path.read_text("utf-8") for path in (ROOT / "speechpack").rglob("*.py"))
    raised = (
        r'(?:Fault\(|_Unusable\(|WHOLE_CORPUS,|\.warn\([\w.]+,|_leave_out\(.*,|notes\.append\(\(|notes\[)\s*"([a-z_]+)"'
    )
    reasons = set(re.findall(raised, source))
    assert len(reasons) > 45
    assert {reason for reason in reasons if f"`{reason}`" not in (ROOT / "docs/ledger.md").read_text("utf-8")} == set()
    assert all(f"`{name}`" in (ROOT / "docs/layouts.md").read_text("utf-8") for name in LAYOUTS)


def test_the_modules_and_names_of_the_developers_page_exist():
    page = (ROOT / "docs/development.md").read_text("utf-8")
    modules = [path for path in re.findall(r"`([\w/]+\.py)`", page) if "/" in path]
    assert len(modules) > 40
    assert [path for path in modules if not (ROOT / "speechpack" / path).exists() and not (ROOT / path).exists()] == [
        "speechpack/streams/kinds/bands.py"  # the page has its reader write this one
    ]
    for name, path in re.findall(r"`(\w+)` (?:in|of)\s`([\w/]+\.py)`", page):
        assert re.search(rf"^(class |def )?{name}\b", (ROOT / "speechpack" / path).read_text("utf-8"), re.M), name
