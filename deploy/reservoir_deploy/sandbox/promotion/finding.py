"""Inside the isolation: finds what in a home could be promoted. None of it is run."""

import ast
from contextlib import suppress
from pathlib import Path

from reservoir.errors import ReservoirError, suggestion
from reservoir_deploy.sandbox.promotion.exchange import Candidate
from reservoir_deploy.sandbox.promotion.scripts import (
    RESULT,
    assigned,
    is_main_guard,
    is_notebook,
    statements,
)

_DEFINITIONS = ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef


def candidates(code: str, with_input: bool) -> list[Candidate]:
    """`code` is FILE:NAME, FILE, or empty for the whole home."""
    files = sorted(path for path in Path().rglob("*") if path.suffix in (".py", ".ipynb") and path.is_file())
    if not code:
        return [each for path, body in _programs(files).items() for each in _in_file(path, body, with_input)]
    path, name = split(code)
    if path not in files:
        hint = suggestion(str(path), map(str, files)) or " Give a .py or .ipynb file's path within the home."
        raise ReservoirError(f"The sandbox's home has no script or notebook {path}.{hint}")
    body = statements(path)
    return [_named(path, body, name, with_input)] if name else _in_file(path, body, with_input)


def split(code: str) -> tuple[Path, str]:
    file, colon, name = code.rpartition(":")
    return (Path(file), name) if colon and name.isidentifier() else (Path(code), "")


def functions(body: list[ast.stmt]) -> dict[str, int]:
    """How many arguments each needs."""
    return {
        each.name: len(each.args.posonlyargs + each.args.args) - len(each.args.defaults)
        for each in body
        if isinstance(each, ast.FunctionDef)
    }


def _programs(files: list[Path]) -> dict[Path, list[ast.stmt]]:
    """The files that are neither tests nor imported by another."""
    bodies: dict[Path, list[ast.stmt]] = {}
    for path in files:
        if not path.name.startswith(("_", ".", "test_", "conftest")):
            bodies[path] = [ast.Pass()]  # a broken file may be the one that is meant
            with suppress(ReservoirError):
                bodies[path] = statements(path)
    imported = {
        part
        for body in bodies.values()
        for node in ast.walk(ast.Module(body, []))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in (getattr(node, "module", None) or "", *(alias.name for alias in node.names))
        for part in name.split(".")
    }
    return {path: body for path, body in bodies.items() if is_notebook(path) or path.stem not in imported}


def _in_file(path: Path, body: list[ast.stmt], with_input: bool) -> list[Candidate]:
    used = {node.id for node in ast.walk(ast.Module(body, [])) if isinstance(node, ast.Name)}
    fit = {name: count for name, count in functions(body).items() if count <= 1 and not name.startswith("_")}
    if with_input:
        taking = [name for name, count in fit.items() if count]
        return [Candidate(f"{path}:{name}", True) for name in [n for n in taking if n not in used] or taking]
    unused = [Candidate(f"{path}:{name}", bool(count)) for name, count in fit.items() if name not in used]
    if all(isinstance(each, _DEFINITIONS) for each in body):
        return unused
    is_script = is_notebook(path) or RESULT in assigned(body) or any(map(is_main_guard, body))
    return unused if unused and not is_script else [Candidate(str(path))]


def _named(path: Path, body: list[ast.stmt], name: str, with_input: bool) -> Candidate:
    known = dict.fromkeys(assigned(body), int(with_input)) | functions(body)
    if name not in known:
        raise ReservoirError(f"{path} has no function or variable `{name}`.{suggestion(name, known)}")
    if known[name] > 1:
        raise ReservoirError(f"`{name}` needs {known[name]} arguments. Give all but the first a default.")
    return Candidate(f"{path}:{name}", bool(known[name]))
