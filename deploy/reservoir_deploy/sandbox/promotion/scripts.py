"""Inside the isolation: reads and runs a script or a notebook, and finds the table that it made."""

import ast
import json
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from reservoir.errors import ReservoirError

RESULT = "result"
_GLANCES = ("head", "tail", "sample", "describe")


def is_notebook(path: Path) -> bool:
    return path.suffix == ".ipynb"


def statements(path: Path) -> list[ast.stmt]:
    try:
        if not is_notebook(path):
            return ast.parse(path.read_bytes(), path).body
        from IPython.core.inputtransformer2 import TransformerManager

        cells = map(TransformerManager().transform_cell, _cells(path))  # type: ignore[no-untyped-call]
        return [statement for cell in cells for statement in ast.parse(cell, path).body]
    except (OSError, SyntaxError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ReservoirError(f"{path} cannot be read: {error}. Mend it, and promote it again.") from None


def is_main_guard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'"


def execute(path: Path, as_main: bool) -> tuple[dict[str, Any], object]:
    """Its variables, and the value of its last statement if that is an expression."""
    module = ModuleType("__main__" if as_main else path.stem)
    module.__file__ = str(path.absolute())
    sys.modules.setdefault(module.__name__, module)
    sys.modules["__main__"], sys.argv = module, [str(path)]  # a pickled model looks its classes up there
    sys.path[:0] = [str(path.parent.absolute()), str(Path.home())]
    try:
        return vars(module), _run_cells(path, module) if is_notebook(path) else _run_script(path, module)
    except SystemExit as ending:
        if ending.code:
            raise ReservoirError(
                f"{path} exited with {ending.code}. `reservoir job logs` has its output."
            ) from None
        return vars(module), None


def table_made(path: Path, variables: dict[str, Any], last: object) -> object:
    """`result`, or else its last expression, or else the table that it assigned last."""
    if RESULT in variables and (_is_table(variables[RESULT]) or isinstance(variables[RESULT], dict)):
        return variables[RESULT]
    body = statements(path)
    if _is_table(last) and not _is_glance(_unguarded(body)[-1]):
        print("Took the value of the last expression.")
        return last
    for name in reversed(assigned(body)):
        if _is_table(variables.get(name)):
            print(f"Took the variable {name}.")
            return variables[name]
    raise ReservoirError(
        f"{path} made no table. Put an Arrow table or a data frame in a variable named {RESULT}, "
        f"or promote a function that returns one, as {path}:FUNCTION."
    )


def assigned(nodes: list[Any]) -> list[str]:
    """The global names that these statements assign to, in the order of the file."""
    names = []
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.append(node.id)
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            names.append(ast.unparse(node.value).removesuffix(".loc"))
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names += assigned(list(ast.iter_child_nodes(node)))
    return names


def _is_table(value: object) -> bool:
    return hasattr(type(value), "__arrow_c_stream__") and hasattr(type(value), "shape")


def _is_glance(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(attr=method))):
            return method in _GLANCES
    return False


def _unguarded(body: list[ast.stmt]) -> list[ast.stmt]:
    last = body[-1] if body else None
    return [*body[:-1], *last.body] if isinstance(last, ast.If) and is_main_guard(last) else body


def _run_script(path: Path, module: ModuleType) -> object:
    body = _unguarded(statements(path)) if module.__name__ == "__main__" else statements(path)
    last = body[-1] if body else None
    rest = body[:-1] if isinstance(last, ast.Expr) else body
    exec(compile(ast.Module(rest, []), path.absolute(), "exec"), vars(module))
    if isinstance(last, ast.Expr):
        return eval(compile(ast.Expression(last.value), path.absolute(), "eval"), vars(module))
    return None


def _cells(path: Path) -> list[str]:
    notebook = json.loads(path.read_bytes())
    if (language := notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")) != "python":
        raise ValueError(f"its language is {language}, not Python")
    cells = ("".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code")
    return [cell for cell in cells if cell.strip()]


def _run_cells(path: Path, module: ModuleType) -> object:
    """From top to bottom, in the notebook's folder and with IPython's magics, as JupyterLab would."""
    from IPython.core.interactiveshell import InteractiveShell

    class Shell(InteractiveShell):
        def enable_gui(self, gui: object = None) -> None:
            """`%matplotlib inline` asks for it."""

    cells, last = _cells(path), None
    shell = Shell.instance(user_module=module, colors="nocolor")
    os.chdir(path.parent)
    for cell in cells:
        outcome = shell.run_cell(cell)  # type: ignore[no-untyped-call]
        outcome.raise_error()
        last = outcome.result
    return last
