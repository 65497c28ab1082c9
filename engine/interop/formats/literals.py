"""Following Python code to the values that it passes to calls. The code is never run."""

import ast
from dataclasses import dataclass
from typing import Any

from engine.interop.engines import ENGINES
from engine.limits import LIMITS, at_most

# Calls that only gather their keywords, and so stand for a dict.
_OPTION_CLASSES = ("dict", "Options", "StructuredOutputsParams", "GuidedDecodingParams")
SETTINGS_CLASSES = (
    *("SamplingParams", "BeamSearchParams", "GenerationConfig", "Settings"),
    *("make_sampler", "make_logits_processors", "greedy"),
)
# What such a call sets without being told: here, ExLlamaV2's `Settings.greedy()`.
_IMPLIED = {"greedy": {"temperature": 1, "token_repetition_penalty": 1, "top_p": 0, "top_k": 1}}
_SIGNATURES = {name: each for p in ENGINES.values() for name, each in p.signatures.items()}
# Calls that turn the prompt into the model's input.
ENCODERS = ("apply_chat_template", "tokenizer", "encode")
_BRANCHES = (ast.If, ast.For, ast.AsyncFor, ast.While, ast.Try, ast.Match)
_CHANGES = ("append", "extend", "update", "insert", "pop", "remove", "clear", "setdefault")


@dataclass(frozen=True)
class Unknown:
    """A value that only running the code would give."""

    node: ast.AST

    @property
    def source(self) -> str:
        return ast.unparse(self.node)


class Encoded:
    """The model's input. The call that made it already gave the prompt."""


class SettingsObject(dict[Any, Any]):
    """What one of `SETTINGS_CLASSES` makes."""

    def __init__(self, made_by: str) -> None:
        super().__init__()
        self.made_by = made_by


@dataclass
class Call:
    """Its values are as they were at the call. Only a settings object still follows changes."""

    name: str  # the last, as `create` is of `client.chat.completions.create`
    is_method: bool
    arguments: list[Any]
    keywords: dict[Any, Any]  # "**" holds what cannot be spread
    made_by: str = ""  # the call that made the object which is called, or whose method is


class CodeReader(ast.NodeVisitor):
    """Visit a module, and this holds its calls and variables as far as literals decide them."""

    def __init__(self) -> None:
        self.variables: dict[str, Any] = {}
        self.calls: list[Call] = []
        self.modules: list[str] = []
        self._conditional: set[str] | None = None  # in a branch: the names bound before it
        self._unvisited: dict[str, list[ast.AST]] = {}  # functions, by name
        self._copied = 0

    def visit_Module(self, node: ast.Module) -> None:
        super().generic_visit(node)
        while self._unvisited:
            self._enter(next(iter(self._unvisited)))

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        """A function sees the values of its first call, or else those at the end of the code."""
        self._unvisited.setdefault(node.name, []).append(node)

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> None:
        self.visit_FunctionDef(node)

    def _enter(self, name: str) -> None:
        for function in self._unvisited.pop(name, ()):
            outer = dict(self.variables)
            super().generic_visit(function)
            self.variables |= outer

    def generic_visit(self, node: ast.AST) -> None:
        if isinstance(node, ast.expr):
            self._value(node)
        elif isinstance(node, _BRANCHES):
            outer, self._conditional = self._conditional, set(self.variables)
            for child in ast.iter_child_nodes(node):
                self.visit(child)
                if _ends_an_arm(child, node):
                    self._conditional.update(self.variables)
            self._conditional = outer
        else:
            super().generic_visit(node)

    def visit_Import(self, node: ast.Import) -> None:
        self.modules += [alias.name for alias in node.names]

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        self.modules.append(node.module or "")

    def visit_arg(self, node: ast.arg) -> None:
        self.variables[node.arg] = Unknown(ast.Name(node.arg))

    def visit_Expr(self, node: ast.Expr) -> None:
        self.variables["_"] = self._value(node.value)

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self._value(node.value)
        for target in node.targets:
            self._assign(target, value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            self._assign(node.target, self._value(node.value))

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        self._assign(node.target, Unknown(node.target))

    def _assign(self, target: ast.expr, value: Any) -> None:
        if self._conditional is not None and _root(target) in self._conditional:
            value = Unknown(target)  # the branch may or may not be taken
        match target:
            case ast.Name(id=name):
                self.variables[name] = value
            case (
                ast.Attribute(value=holder, attr=key)
                | ast.Subscript(value=holder, slice=ast.Constant(value=key))
            ) if isinstance(owner := self._value(holder), dict):
                owner[key] = value
            case ast.Attribute(attr=key):  # as in `model.generation_config.top_k = 5`
                self.calls.append(Call("setattr", False, [], {key: value}))
            case _:
                self._value(target)

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=value) if value is not Ellipsis:
                return value
            case ast.Name(id=name, ctx=ast.Load()):
                return self.variables.get(name, Unknown(node))
            case ast.Name(id=name):  # bound by a loop, a `with` or an unpacking
                self.variables[name] = Unknown(node)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self._value(item) for item in items]
            case ast.Dict(keys=keys, values=values):
                names = [None if key is None else self._key(key) for key in keys]
                return self._gathered(names, values)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                number = self._value(operand)
                return -number if isinstance(number, int | float) else Unknown(node)
            case ast.Await(value=inner):
                return self._value(inner)
            case ast.Attribute(value=holder) | ast.Subscript(value=holder):
                return self._part(self._value(holder), node)
            case ast.Call():
                return self._call(node)
            case _:
                for child in ast.iter_child_nodes(node):
                    self.visit(child)
        return Unknown(node)

    def _part(self, owner: Any, node: ast.expr) -> Any:
        match owner, node:
            case dict(), ast.Subscript(slice=ast.Constant(value=key)) if key in owner:
                return owner[key]
            case Encoded(), _:
                return owner
        return Unknown(node)

    def _key(self, node: ast.expr) -> Any:
        key = self._value(node)
        return key if isinstance(key, str | int) else Unknown(node)

    def _gathered(self, names: list[Any], values: list[ast.expr]) -> dict[Any, Any]:
        """A dict or a call's keywords. The name None spreads its value."""
        gathered: dict[Any, Any] = {}
        for name, node in zip(names, values, strict=True):
            value = self._value(node)
            if name is None and isinstance(value, dict):
                gathered |= value
            elif not isinstance(value, Encoded) or name is not None:
                gathered["**" if name is None else name] = value
        return gathered

    def _call(self, node: ast.Call) -> Any:
        function = node.func
        is_method = isinstance(function, ast.Attribute)
        owner = self._value(function.value) if isinstance(function, ast.Attribute) else None
        name = getattr(function, "attr", None) or getattr(function, "id", "")
        arguments = [self._value(argument) for argument in node.args]
        keywords = self._gathered([k.arg for k in node.keywords], [k.value for k in node.keywords])
        if isinstance(function, ast.Name):
            self._enter(name)
        callee = owner if is_method else self._value(function)
        if isinstance(owner, Encoded):
            return owner
        if isinstance(owner, list | dict) and name in _CHANGES:
            self._change(owner, name, arguments, keywords, node)
        elif name in ("dumps", "float") and len(arguments) == 1:
            return arguments[0]
        elif name in _OPTION_CLASSES and not arguments:
            return keywords
        elif name in SETTINGS_CLASSES:
            return self._settings_object(name, arguments, keywords)
        else:
            given = self._snapshot([arguments, keywords], {})
            self.calls.append(Call(name, is_method, given[0], given[1], _maker(callee)))
        return Encoded() if name in ENCODERS else Unknown(node)

    def _settings_object(
        self, name: str, arguments: list[Any], keywords: dict[Any, Any]
    ) -> SettingsObject:
        made, names = SettingsObject(name), _SIGNATURES.get(name, ())
        made.update(_IMPLIED.get(name, {}) | dict(zip(names, arguments, strict=False)) | keywords)
        self.calls.append(Call(name, False, arguments[len(names) :], made))
        return made

    def _snapshot(self, value: Any, copies: dict[int, Any]) -> Any:
        """A copy that later changes do not reach. Parts that were shared stay shared."""
        if not isinstance(value, list | dict):
            return value
        if id(value) not in copies:
            self._copied += len(value)
            at_most(self._copied, 4 * LIMITS.text_bytes, "values, with the variables expanded,")
            copy: Any = [] if isinstance(value, list) else {}
            if isinstance(value, SettingsObject):
                copy = SettingsObject(value.made_by)
            copies[id(value)] = copy
            if isinstance(value, list):
                copy += [self._snapshot(each, copies) for each in value]
            else:
                copy.update({key: self._snapshot(each, copies) for key, each in value.items()})
        return copies[id(value)]

    def _change(
        self,
        owner: Any,
        method: str,
        arguments: list[Any],
        keywords: dict[Any, Any],
        node: ast.Call,
    ) -> None:
        """`messages.append(...)` and `body.update(...)` are followed. Other changes are marked."""
        certain = self._conditional is None or _root(node.func) not in self._conditional
        if isinstance(owner, list):
            is_append = certain and method == "append" and len(arguments) == 1
            owner.append(arguments[0] if is_append else Unknown(node))
        elif certain and method == "update" and all(isinstance(each, dict) for each in arguments):
            for changes in (*arguments, keywords):
                owner.update(changes)
        else:
            owner["**"] = Unknown(node)


def _maker(value: Any) -> str:
    """The name of the call that gave `value`, or of the class that a method of it is called on."""
    if not (isinstance(value, Unknown) and isinstance(value.node, ast.Call)):
        return ""
    function = value.node.func
    name = str(getattr(function, "attr", None) or getattr(function, "id", ""))
    return _root(function) if name == "from_pretrained" else name


def _root(node: ast.expr) -> str:
    """The variable that `a.b["c"]` is a part of."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _ends_an_arm(child: ast.AST, branch: ast.AST) -> bool:
    """Whether `child` ends an arm of `branch`, so that another arm may bind the same names."""
    return child in getattr(branch, "body", [])[-1:] or isinstance(child, ast.match_case)
