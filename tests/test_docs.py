"""The manual keeps up with the code."""

import re

import pytest

import reference
from botsieve_plugins.features.behaviour import Behaviour
from pages import PLAIN, ROOT, replay

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_every_behaviour_feature_is_described():
    page = (ROOT / "docs/features.md").read_text()
    for feature in Behaviour.features:
        assert f"| `{feature.name}` | {feature.unit} | {feature.meaning}" in page


def test_the_reference_is_up_to_date():
    assert reference.reference() == reference.PAGE.read_text(), "run `make docs`"


@pytest.mark.parametrize("name", PLAIN)
def test_commands_print_what_the_page_shows(name, tmp_path):
    assert replay(ROOT / name, tmp_path) == (ROOT / name).read_text(), "run `make docs`"
