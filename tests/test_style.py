"""Checks that keep the source readable by a stranger: docstrings, distinct class names, and plain `if`s."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pytest

Modules = dict[str, ast.Module]
"""Parsed source files, by their path from the top of the repository."""

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
ARITHMETIC = (ast.Mult, ast.Add, ast.Sub)
TRUTH_FUNCTIONS = {"bool", "any", "all", "isinstance"}


def parse_package(root: Path) -> Modules:
    """Parses every source file. Paths are resolved, since `padfuzz/` has symlinks to two other folders."""
    paths = {path.resolve() for folder in ("padfuzz", "strategies") for path in (root / folder).rglob("*.py")}
    return {
        path.relative_to(root).as_posix(): ast.parse(path.read_text(encoding="utf-8"))
        for path in sorted(paths)
        if path.relative_to(root).parts[0] != "corpus"
    }


def classes_by_name(modules: Modules) -> dict[str, list[tuple[str, ast.ClassDef]]]:
    """Every class definition, with the path of its file."""
    found = defaultdict(list)
    for path, module in modules.items():
        for node in ast.walk(module):
            if isinstance(node, ast.ClassDef):
                found[node.name].append((path, node))
    return dict(found)


def definitions(scope: ast.AST) -> Iterator[ast.FunctionDef | ast.AsyncFunctionDef]:
    """The functions that a module or class defines, also under `if` or `try`, but not within a function."""
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, FUNCTIONS):
            yield node
        elif not isinstance(node, ast.ClassDef):
            yield from definitions(node)


def documented_names(scope: ast.AST) -> set[str]:
    """The functions of a module or class that have a docstring. One serves all overloads and a setter."""
    return {function.name for function in definitions(scope) if ast.get_docstring(function)}


def inherited_names(cls: ast.ClassDef, classes: dict[str, list[tuple[str, ast.ClassDef]]]) -> set[str]:
    """The methods that a base class within the package documents."""
    names: set[str] = set()
    for base in cls.bases:
        base_name = ast.unparse(base).partition("[")[0].rpartition(".")[2]
        if base_name == cls.name:
            continue  # It extends another library's class of the same name.
        for _, parent in classes.get(base_name, []):
            names |= documented_names(parent) | inherited_names(parent, classes)
    return names


def missing_docstrings(modules: Modules) -> Iterator[str]:
    """Reports each module, class and public function, method or property that has no docstring."""
    classes = classes_by_name(modules)
    for path, module in modules.items():
        if not ast.get_docstring(module):
            yield f"{path}:1: the module has no docstring"
        scopes: list[tuple[ast.AST, set[str]]] = [(module, documented_names(module))]
        for node in ast.walk(module):
            if isinstance(node, ast.ClassDef):
                if not ast.get_docstring(node):
                    yield f"{path}:{node.lineno}: class {node.name} has no docstring"
                scopes.append((node, documented_names(node) | inherited_names(node, classes)))
        for scope, documented in scopes:
            for function in definitions(scope):
                if not function.name.startswith("_") and function.name not in documented:
                    yield f"{path}:{function.lineno}: {function.name} has no docstring"


def shared_class_names(modules: Modules) -> Iterator[str]:
    """Reports each class whose name another class has too."""
    for name, found in classes_by_name(modules).items():
        for path, node in found:
            others = [other_path for other_path, other in found if other is not node]
            if others:
                yield f"{path}:{node.lineno}: class {name} is also defined in {', '.join(others)}"


def is_truth_value(node: ast.expr) -> bool:
    """Whether an expression is written as a condition."""
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.Not)
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Name) and node.func.id in TRUTH_FUNCTIONS
    return isinstance(node, (ast.Compare, ast.BoolOp))


def arithmetic_on_truth_values(modules: Modules) -> Iterator[str]:
    """Reports each `*`, `+` or `-` that has a condition as an operand.

    Syntax cannot tell a NumPy mask from a truth value, so masks are written with `np.where` or `astype`.
    """
    for path, module in modules.items():
        for node in ast.walk(module):
            if isinstance(node, ast.BinOp):
                operands = [node.left, node.right]
            elif isinstance(node, ast.AugAssign):
                operands = [node.value]
            else:
                continue
            if isinstance(node.op, ARITHMETIC) and any(is_truth_value(operand) for operand in operands):
                yield f"{path}:{node.lineno}: arithmetic on a truth value; use `if`, or np.where for a mask"


@pytest.fixture(scope="module")
def package() -> Modules:
    return parse_package(Path(__file__).resolve().parents[1])


def offences(check, source: str) -> list[str]:
    return list(check({"a.py": ast.parse(source)}))


@pytest.mark.parametrize("check", [missing_docstrings, shared_class_names, arithmetic_on_truth_values])
def test_the_source_has_no_offence(package, check):
    assert {"padfuzz/__init__.py", "strategies/__init__.py"} <= package.keys()
    found = list(check(package))
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x = 1", "a.py:1: the module"),
        ("'Doc.'\nclass _A: pass", "a.py:2: class _A"),
        ("'Doc.'\nif x:\n  def f(): pass", "a.py:3: f"),
        ("'Doc.'\nclass A(Unknown):\n  'Doc.'\n  @property\n  def size(self): pass", "a.py:5: size"),
    ],
)
def test_a_missing_docstring_is_found(source, expected):
    assert offences(missing_docstrings, source) == [f"{expected} has no docstring"]


def test_private_nested_and_overriding_functions_need_no_docstring():
    source = """
"Doc."
def _private():
    def nested(): pass
class A:
    "Doc."
    def run(self): "Doc."
class B(a.A[int]):
    "Doc."
class C(B):
    "Doc."
    def run(self): pass
"""
    assert offences(missing_docstrings, source) == []


def test_a_shared_class_name_is_found():
    modules = {"a.py": ast.parse("class A: pass\nclass B: pass"), "b.py": ast.parse("class A: pass")}
    assert list(shared_class_names(modules)) == [
        "a.py:1: class A is also defined in b.py",
        "b.py:1: class A is also defined in a.py",
    ]


@pytest.mark.parametrize(
    "source",
    ["text * bool(x)", "[x] * (a and b)", "n += not x", "n -= any(xs)", "(a < b) - 1", "all(xs) + n"],
)
def test_arithmetic_on_a_truth_value_is_found(source):
    assert len(offences(arithmetic_on_truth_values, source)) == 1


@pytest.mark.parametrize(
    "source", ["a + b < c", "-a * len(b)", "(x > 0) & (x < 9)", "np.where(x > 0, x, 0) + 1", "good |= x == y"]
)
def test_other_arithmetic_and_masks_are_left_alone(source):
    assert offences(arithmetic_on_truth_values, source) == []
