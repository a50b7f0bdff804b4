"""Writes a new plugin's package. Its component starts as a copy of the example plugin's."""

import re
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from botsieve.errors import SettingsError
from botsieve.registry import Registry
from botsieve.shipped import FILES

_TEMPLATES = Path(__file__).with_name("templates")
_IN_RECIPES = ("features", "sampler", "reducer", "detector")


def new_plugin(kind: str, name: str, folder: Path | None, registry: Registry) -> Path:
    """Give the package's folder, which must not hold anything yet."""
    if not re.fullmatch(r"[a-z][a-z0-9]{0,30}(-[a-z0-9]{1,30}){0,5}", name):
        raise SettingsError(
            f"{name!r} cannot name a component; use lowercase letters, digits and hyphens, "
            "as in dns-tunnel"
        )
    recipes = registry.names("recipe") if kind in _IN_RECIPES else []
    if name in (*registry.names(kind), *recipes, "plugins", "builtin"):
        raise SettingsError(f"the name {name!r} is taken; `botsieve plugins` lists those in use")
    folder = folder or Path(f"botsieve-{name}")
    if folder.exists() and any(folder.iterdir()):
        raise SettingsError(f"{folder} is not empty; name another folder with --output")
    for path, text in _files(kind, name).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8")
    return folder


def _files(kind: str, name: str) -> dict[str, str]:
    example, module = FILES["example-plugin"], name.replace("-", "_")
    package, title = f"botsieve_{module}", name.title().replace("-", "") + kind.title()
    code = (example / "botsieve_example" / f"{kind}.py").read_text(encoding="utf-8")
    templates = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        f"{package}/__init__.py": "declarations.py",
        f"tests/test_{module}.py": "test.py",
    }
    if kind in _IN_RECIPES:
        templates[f"{package}/recipe.toml"] = "recipe.toml"
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        undefined=StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    values = {"kind": kind, "name": name, "package": package, "title": title}
    files = {
        path: environment.get_template(f"{template}.jinja").render(
            values, in_recipes=kind in _IN_RECIPES, version=version("botsieve")
        )
        for path, template in templates.items()
    }
    files[f"{package}/{kind}.py"] = re.sub(r"(?m)^class \w+", f"class {title}", code)
    if kind == "source":
        files["tests/sample.log"] = (example / "simulated.fw").read_text(encoding="utf-8")
    return files
