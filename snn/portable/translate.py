"""Translates portable functions, and all that they call, into numba text and CUDA text."""

import ast
import builtins
import functools
import inspect
import re
import textwrap
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import GenericAlias
from typing import Any

from snn.errors import InputError, suggest
from snn.portable import language
from snn.portable.expressions import (
    Code,
    Expression,
    Static,
    Unsupported,
    binary,
    c_type,
    cast,
    choice,
    common,
    element,
    field,
    natural,
    pointee,
)
from snn.portable.language import BOOL, I64, Builtin, Pointer, Record, Reference, Scalar, Type, Widths

SYMBOLS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**",
    ast.LShift: "<<", ast.RShift: ">>", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^",
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
}  # fmt: skip


@functools.cache
def syntax_of(function: Callable[..., Any]) -> ast.FunctionDef:
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except OSError:
        raise InputError(f"The source of {function.__qualname__} cannot be read. Define it in a file.") from None
    if not isinstance(definition, ast.FunctionDef):
        raise Unsupported("only a function made with def can be called")
    return definition


@dataclass(frozen=True)
class Translation:
    name: str
    takes: tuple[Type, ...]
    gives: Type | tuple[Type, ...] | None
    py: str
    c: str


class Program:
    """The functions and records of one compiled module, each after those that it uses."""

    def __init__(self, widths: Widths) -> None:
        self.widths = widths
        self.functions: dict[tuple[Any, ...], Translation] = {}
        self.records: dict[type[Record], str] = {}
        self._names: set[str] = set()

    def add(self, function: Callable[..., Any], given: tuple[Type, ...] = ()) -> Translation:
        """Translates a function; an argument without a portable annotation takes its `given` type."""
        names = [argument.arg for argument in syntax_of(function).args.args]
        annotated = [language.type_of(function.__annotations__.get(name), self.widths) for name in names]
        takes = tuple(kind or given[index] for index, kind in enumerate(annotated))
        if (function, takes) not in self.functions:
            name = re.sub(r"\W", "_", function.__name__, flags=re.ASCII)
            name += f"_{len(self._names)}" if name in self._names else ""
            self._names.add(name)
            self.functions[function, takes] = _Function(self, function, takes).translate(name)
        return self.functions[function, takes]

    def declare(self, kind: Type) -> None:
        """Adds the C struct of a record, if the type has one."""
        kind = kind.element if isinstance(kind, Pointer) else kind
        if isinstance(kind, Reference) and kind.record not in self.records:
            members, title = [], kind.record.__name__
            for name, member in language.fields(kind.record, self.widths).items():
                self.declare(member)
                members.append(f"  {c_type(member)[: -1 if isinstance(member, Reference) else None]} {name};\n")
            check = f'static_assert(sizeof({title}) == {kind.record.dtype().itemsize}, "as on the host");'
            self.records[kind.record] = f"struct {title} {{\n{''.join(members)}}};\n{check}\n"


class _Function:
    """The translation of one function. Its methods are named after the nodes of Python's syntax tree."""

    def __init__(self, program: Program, function: Callable[..., Any], takes: tuple[Type, ...]) -> None:
        self.program, self.function, self.takes, self.tree = program, function, takes, syntax_of(function)
        closure = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        self.outer = ChainMap({k: v.cell_contents for k, v in closure.items()}, function.__globals__, vars(builtins))
        self.variables: dict[str, Code] = {}
        self.declarations: list[str] = []
        self.py: list[str] = []
        self.c: list[str] = []
        self.depth, self.line = 1, 1
        returned = function.__annotations__.get("return")
        self.gives: Type | tuple[Type, ...] | None = language.type_of(returned, program.widths)

    def translate(self, name: str) -> Translation:
        try:
            arguments = [self.variable(a.arg, k) for a, k in zip(self.tree.args.args, self.takes, strict=True)]
            self.declarations.clear()
            self.statements(self.tree.body)
            if self.gives is not None and not _always_returns(self.tree.body):
                raise Unsupported("every path through this function must end in a return")
        except Unsupported as reason:
            lines, first = inspect.getsourcelines(self.function)
            place = f'File "{self.function.__code__.co_filename}", line {first + self.line - 1}'
            raise InputError(f"{place}: {reason}.\n    {lines[self.line - 1].strip()}") from None
        py = [f"def {name}({', '.join(a.py for a in arguments)}):", *self.py]
        signature = ", ".join(f"{c_type(a.type)} {a.c}" for a in arguments)
        c = [f"PORTABLE {c_type(self.gives)} {name}({signature}) {{", *self.declarations, *self.c, "}"]
        return Translation(name, self.takes, self.gives, "\n".join(py) + "\n", "\n".join(c) + "\n")

    def variable(self, name: str, kind: Type) -> Code:
        if name not in self.variables:
            self.program.declare(kind)
            safe = name + "_" if name.isascii() else f"v{len(self.variables)}_"  # never a keyword of C++
            self.variables[name] = Code(kind, safe, safe)
            self.declarations.append(f"  {c_type(kind)} {safe}{{}};")
        return self.variables[name]

    def emit(self, py: str, c: str) -> None:
        self.py.append("    " * self.depth + py)
        self.c.append("  " * self.depth + c)

    @contextmanager
    def block(self, py: str, c: str) -> Iterator[None]:
        self.emit(f"{py}:", f"{c} {{")
        self.depth += 1
        yield
        self.depth -= 1
        self.c.append("  " * self.depth + "}")

    def visit(self, node: ast.stmt | ast.expr) -> Any:
        self.line = node.lineno
        handler = getattr(self, f"on_{type(node).__name__}", None)
        if handler is None:
            raise Unsupported(f"Python's {type(node).__name__} is not supported in compiled code")
        return handler(node)

    def value(self, node: ast.expr) -> Expression:
        result: Expression = self.visit(node)
        return result

    def statements(self, body: list[ast.stmt]) -> None:
        before = len(self.py)
        for node in body:
            self.visit(node)
        if len(self.py) == before:
            self.emit("pass", ";")

    # ---- Statements ----

    def on_Pass(self, node: ast.Pass) -> None:
        pass

    def on_Break(self, node: ast.Break) -> None:
        self.emit("break", "break;")

    def on_Continue(self, node: ast.Continue) -> None:
        self.emit("continue", "continue;")

    def on_Expr(self, node: ast.Expr) -> None:
        if isinstance(value := self.value(node.value), Code):
            self.emit(value.py, f"{value.c};")

    def assign(self, target: ast.expr, value: Expression) -> None:
        if isinstance(target, ast.Name):
            place: Expression = self.variable(target.id, natural(value))
        else:
            place = self.value(target)
        if not isinstance(place, Code):
            raise Unsupported("this cannot be assigned to")
        value = cast(value, natural(place))
        py = f"{place.py} = {value.py}"
        if place.address:
            py = f"{place.address} = address_of({value.py})"
        self.emit(py, f"{place.c} = {value.c};")

    def kept(self, name: str, value: Expression) -> Expression:
        """The value as it is now, whatever is assigned next."""
        if isinstance(value, Static):
            return value
        self.emit(f"{name} = {value.py}", f"const auto {name} = {value.c};")
        return Code(value.type, name, name)

    def on_Assign(self, node: ast.Assign) -> None:
        (target, *others) = node.targets
        if others:
            raise Unsupported("assign to one target at a time")
        if not isinstance(target, ast.Tuple):
            return self.assign(target, self.value(node.value))
        name = f"parts{len(self.py)}"
        if isinstance(node.value, ast.Tuple) and len(node.value.elts) == len(target.elts):
            values = [self.kept(f"{name}_{i}", self.value(part)) for i, part in enumerate(node.value.elts)]
            for part, kept in zip(target.elts, values, strict=True):
                self.assign(part, kept)
            return None
        value = self.value(node.value)
        if not (isinstance(value, Code) and isinstance(value.type, tuple) and len(value.type) == len(target.elts)):
            raise Unsupported(f"{len(target.elts)} values are needed here")
        self.emit(f"{name} = {value.py}", f"const auto {name} = {value.c};")
        for index, part in enumerate(target.elts):
            self.assign(part, Code(value.type[index], f"{name}[{index}]", f"{name}.item{index}"))

    def on_AugAssign(self, node: ast.AugAssign) -> None:
        self.assign(node.target, binary(self.symbol(node.op), self.value(node.target), self.value(node.value)))

    def on_If(self, node: ast.If) -> None:
        test = self.value(node.test)
        if isinstance(test, Static):
            return self.statements(node.body if test.value else node.orelse)
        test = cast(test, BOOL)
        with self.block(f"if {test.py}", f"if ({test.c})"):
            self.statements(node.body)
        if node.orelse:
            with self.block("else", "else"):
                self.statements(node.orelse)

    def on_While(self, node: ast.While) -> None:
        if node.orelse:
            raise Unsupported("a loop cannot have an else")
        test = cast(self.value(node.test), BOOL)
        with self.block(f"while {test.py}", f"while ({test.c})"):
            self.statements(node.body)

    def on_For(self, node: ast.For) -> None:
        over = node.iter
        is_range = isinstance(over, ast.Call) and self.value(over.func) == Static(range)
        if not isinstance(over, ast.Call) or not is_range or node.orelse:
            raise Unsupported("a for loop goes upwards over range(), and has no else")
        bounds = [self.value(argument) for argument in over.args]
        start, stop, step = [*[Static(0)] * (len(bounds) == 1), *bounds, Static(1)][:3]
        if isinstance(step, Static) and step.value <= 0:
            raise Unsupported("a for loop goes upwards over range()")
        # Loops of a known length are unrolled, so that the arrays which they index stay in registers.
        unroll = '_Pragma("unroll") ' * all(isinstance(bound, Static) for bound in bounds)
        a, b, by, i = cast(start, I64), cast(stop, I64), cast(step, I64), f"i{len(self.py)}"
        py = f"for {i} in range({a.py}, {b.py}{f', {by.py}' * (len(bounds) == 3)})"
        with self.block(py, f"{unroll}for (i64 {i} = {a.c}, {i}end = {b.c}; {i} < {i}end; {i} += {by.c})"):
            self.assign(node.target, Code(I64, i, i))
            self.statements(node.body)

    def on_Return(self, node: ast.Return) -> None:
        if node.value is None:
            return self.emit("return", "return;")
        value = self.value(node.value)
        if isinstance(value, Code) and value.type is None:
            self.emit(value.py, f"{value.c};")
            return self.emit("return", "return;")
        if isinstance(value, Code) and isinstance(value.type, tuple):
            self.gives = value.type
        elif isinstance(self.gives, tuple):
            raise Unsupported(f"{len(self.gives)} values are needed here")
        else:
            self.gives = self.gives or natural(value)
            value = cast(value, self.gives)
        self.emit(f"return {value.py}", f"return {value.c};")

    # ---- Expressions ----

    def symbol(self, operator: ast.AST) -> str:
        if type(operator) not in SYMBOLS:
            raise Unsupported(f"Python's {type(operator).__name__} is not supported in compiled code")
        return SYMBOLS[type(operator)]

    def on_Constant(self, node: ast.Constant) -> Expression:
        return Static(node.value)

    def on_Name(self, node: ast.Name) -> Expression:
        if node.id in self.variables:
            return self.variables[node.id]
        if node.id not in self.outer:
            raise Unsupported(f"{node.id!r} is not defined. {suggest(node.id, self.variables).rstrip('.')}")
        return Static(self.outer[node.id])

    def on_Attribute(self, node: ast.Attribute) -> Expression:
        return self.attribute(self.value(node.value), node.attr)

    def attribute(self, owner: Expression, name: str) -> Expression:
        if isinstance(owner, Static) and hasattr(owner.value, name):
            return Static(getattr(owner.value, name))
        if isinstance(owner, Code) and isinstance(owner.type, Reference):
            return field(owner, name, language.fields(owner.type.record, self.program.widths)[name])
        names = owner.type.names if isinstance(owner, Code) and isinstance(owner.type, Pointer) else None
        if names and (slot := names.slot(name)) is not None:
            return element(owner, Static(slot))
        raise Unsupported(f"there is no attribute {name!r}")

    def on_Subscript(self, node: ast.Subscript) -> Expression:
        return element(self.value(node.value), self.value(node.slice))

    def on_Tuple(self, node: ast.Tuple) -> Expression:
        parts = [cast(value, natural(value)) for value in map(self.value, node.elts)]
        if not 2 <= len(parts) <= 4:
            raise Unsupported("a tuple has two to four values")
        kind = tuple(map(natural, parts))
        return Code(kind, f"({', '.join(p.py for p in parts)})", f"{c_type(kind)}{{{', '.join(p.c for p in parts)}}}")

    def on_BinOp(self, node: ast.BinOp) -> Expression:
        return binary(self.symbol(node.op), self.value(node.left), self.value(node.right))

    def on_UnaryOp(self, node: ast.UnaryOp) -> Expression:
        value = self.value(node.operand)
        if isinstance(node.op, ast.Not):
            return choice(value, Static(False), Static(True)) if isinstance(value, Static) else _negation(value)
        if isinstance(node.op, ast.Invert):
            raise Unsupported("~ is not supported in compiled code")
        return binary("*", Static(-1), value) if isinstance(node.op, ast.USub) else value

    def on_BoolOp(self, node: ast.BoolOp) -> Expression:
        return _joined([self.value(part) for part in node.values], isinstance(node.op, ast.And))

    def on_Compare(self, node: ast.Compare) -> Expression:
        values = [self.value(part) for part in (node.left, *node.comparators)]
        return _joined([binary(self.symbol(op), *values[i : i + 2]) for i, op in enumerate(node.ops)], True)

    def on_IfExp(self, node: ast.IfExp) -> Expression:
        return choice(self.value(node.test), self.value(node.body), self.value(node.orelse))

    def on_Call(self, node: ast.Call) -> Expression:
        if node.keywords:
            raise Unsupported("pass arguments by position")
        arguments = [self.value(argument) for argument in node.args]
        if isinstance(node.func, ast.Attribute):
            owner = self.value(node.func.value)
            names = owner.type.names if isinstance(owner, Code) and isinstance(owner.type, Pointer) else None
            if names and (method := names.method(node.func.attr)):
                return self.call(method, [owner, *arguments])
        function = self.value(node.func)
        if not isinstance(function, Static):
            raise Unsupported("this is not a function")
        return self.call(function.value, arguments)

    def call(self, function: Any, arguments: list[Expression]) -> Expression:
        if (kind := language.type_of(function, self.program.widths)) and len(arguments) == 1:
            return cast(arguments[0], kind)
        if function in (min, max) and len(arguments) == 2:
            kind = common(*arguments)
            return _called("lesser" if function is min else "greater", kind, [cast(a, kind) for a in arguments])
        if function is abs and len(arguments) == 1:
            kind = common(arguments[0], arguments[0])
            return _called("magnitude", kind, [cast(arguments[0], kind)])
        if isinstance(function, Builtin):
            return self.builtin(function, arguments)
        if not inspect.isfunction(function):
            raise Unsupported(f"{getattr(function, '__name__', function)}() is not supported in compiled code")
        if len(arguments) != function.__code__.co_argcount:
            raise Unsupported(f"{function.__name__}() takes {function.__code__.co_argcount} arguments")
        callee = self.program.add(function, tuple(map(natural, arguments)))
        return _called(callee.name, callee.gives, list(map(cast, arguments, callee.takes)))

    def builtin(self, function: Builtin, arguments: list[Any]) -> Expression:
        if function is language.local:
            kind, length = language.type_of(arguments[0].value, self.program.widths), arguments[1].value
            assert isinstance(kind, Scalar)
            name = f"local{len(self.declarations)}"
            self.declarations.append(f"  {kind.name} {name}[{max(length, 1)}];")
            return Code(Pointer(kind), f"local_{kind.name}({max(length, 1)})", name)
        if function is language.view:
            seen = language.type_of(GenericAlias(language.Array, arguments[0].value), self.program.widths)
            assert isinstance(seen, Pointer)
            self.program.declare(seen)
            return Code(seen, f"as_{pointee(seen).name}({arguments[1].py}, 0)", f"(({c_type(seen)}){arguments[1].c})")
        if function is language.named:
            return Code(Pointer(arguments[0].type.element, arguments[1].value), arguments[0].py, arguments[0].c)
        if function in (language.atomic_add, language.tally):
            place, kind = binary("+", *arguments[:2]), arguments[0].type.element
            return _called(function.name, kind, [cast(place, natural(place)), cast(arguments[2], kind)])
        if len(arguments) != len(function.takes):
            raise Unsupported(f"this function takes {len(function.takes)} arguments")
        typed = [cast(a, kind or natural(a)) for a, kind in zip(arguments, function.takes, strict=True)]
        return _called(function.name, function.gives, typed)


def _called(name: str, gives: Type | tuple[Type, ...] | None, arguments: list[Code]) -> Code:
    return Code(gives, f"{name}({', '.join(a.py for a in arguments)})", f"{name}({', '.join(a.c for a in arguments)})")


def _negation(value: Code) -> Code:
    value = cast(value, BOOL)
    return Code(BOOL, f"(not {value.py})", f"(!{value.c})")


def _joined(values: list[Expression], is_and: bool) -> Expression:
    if len(values) == 1:
        return values[0]
    parts, (py, c) = [cast(value, BOOL) for value in values], (" and ", " && ") if is_and else (" or ", " || ")
    return Code(BOOL, f"({py.join(p.py for p in parts)})", f"({c.join(p.c for p in parts)})")


def _always_returns(body: list[ast.stmt]) -> bool:
    last = body[-1] if body else None
    if isinstance(last, ast.If):
        return _always_returns(last.body) and _always_returns(last.orelse)
    return isinstance(last, ast.Return)
