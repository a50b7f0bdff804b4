"""Checks that need no Zeek. They find syntax errors, but not wrong types or fields."""

import configparser
import io
import re

import pytest
import zeekscript

from botsieve.shipped import FILES

PACKAGE = FILES["zeek-scripts"]
SCRIPTS = sorted((PACKAGE / "scripts").glob("*.zeek"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_a_script_parses_and_would_not_with_a_slip(script):
    assert zeekscript.Script(script).parse()
    assert not zeekscript.Script(io.StringIO(script.read_text() + "event (")).parse()


def test_the_package_loads_each_of_its_scripts():
    meta = configparser.ConfigParser()
    meta.read(PACKAGE / "zkg.meta")
    loader = PACKAGE / meta["package"]["script_dir"] / "__load__.zeek"
    loaded = re.findall(r"^@load \./(\w+)$", loader.read_text(), re.M)
    assert {"__load__", *loaded} == {script.stem for script in SCRIPTS}
