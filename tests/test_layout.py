"""What import-linter cannot see: declared dependencies, and names that belong in one folder."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = {path.relative_to(ROOT / "asr").as_posix(): ast.parse(path.read_text()) for path in ROOT.glob("asr/**/*.py")}


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("import_module", "find_spec"):
            yield from (name.value for name in node.args if isinstance(name, ast.Constant))


def code_of(tree):
    """Without comments and docstrings, which may give a family or a device as an example."""
    tree = ast.parse(ast.unparse(tree))
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    return ast.unparse(tree)


def canonical(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def test_every_import_is_a_declared_dependency():
    """The tests run with the extras, which would hide one that a plain install lacks."""
    declared = set(map(canonical, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]))
    modules = {name.split(".")[0] for tree in SOURCES.values() for name in imported(tree)}
    modules, providers = modules - {"asr", *sys.stdlib_module_names}, packages_distributions()
    assert {"torch", "starlette", "silero_vad"} <= modules
    assert {module for module in modules if not declared & set(map(canonical, providers.get(module, ())))} == set()


@pytest.mark.parametrize(
    ("pattern", "files"),
    [
        (
            r"(?i)whisper(?!_normalizer|-1)",
            r"(?!families/(whisper/|__init__))",
        ),  # but for a package and an alias
        (r"(?i)parakeet", r"(?!families/(parakeet/|__init__))"),
        (r"is_cuda|is_cpu|device\.type|torch\.cuda", r"(model|families|transcribe|streaming|align_text|evaluate)/"),
    ],
)
def test_a_family_is_named_only_in_its_folder_and_decoding_never_asks_for_the_device(pattern, files):
    checked = {name: code_of(tree) for name, tree in SOURCES.items() if re.match(files, name)}
    assert checked and [name for name, code in checked.items() if re.search(pattern, code)] == []
