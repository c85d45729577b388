"""Encapsulation between subpackages. The import contracts in ``pyproject.toml`` check layering."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import sklearn_ultrasync

PACKAGE_NAME = sklearn_ultrasync.__name__
PACKAGE_DIRECTORY = Path(sklearn_ultrasync.__file__).parent


def iter_imported_names(source, package):
    """Yield the absolute name of everything that `source`, a module in `package`, imports."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def find_private_imports(source, package):
    """Return the private modules and names that `source` imports from other subpackages."""
    own_subpackage = package.split(".")[:2]
    private_names = []
    for name in iter_imported_names(source, package):
        parts = name.split(".")
        is_other_subpackage = parts[0] == PACKAGE_NAME and parts[:2] != own_subpackage
        is_private = any(part.startswith("_") and not part.endswith("_") for part in parts)
        if is_other_subpackage and is_private:
            private_names.append(name)
    return private_names


def test_private_import_is_detected():
    source = "from ._own import a\nfrom ..io import b\nfrom ..io._ult import c"
    assert find_private_imports(source, f"{PACKAGE_NAME}.nn") == [f"{PACKAGE_NAME}.io._ult.c"]


def test_no_module_imports_private_name_of_other_subpackage():
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        package = ".".join(path.parent.relative_to(PACKAGE_DIRECTORY.parent).parts)
        assert find_private_imports(path.read_text(encoding="utf-8"), package) == [], path
