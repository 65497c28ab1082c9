"""Describes what a program can see of an object or a command, as plain data."""

import inspect

import typer
from pydantic import BaseModel


def parameters(function):
    """Each parameter as [name, kind, default]. The default is "required" where there is none."""
    try:
        signature = inspect.signature(function)
    except ValueError:
        return None
    return [
        [each.name, each.kind.name, _default(each.default)]
        for each in signature.parameters.values()
        if each.name != "self"
    ]


def _default(value):
    if value is inspect.Parameter.empty:
        return "required"
    return repr(value) if isinstance(value, bool | int | float | str | None) else "optional"


def members(thing):
    """Public attributes by name: a method's parameters, or None for anything else."""
    kind = thing if inspect.isclass(thing) else type(thing)
    inherited = {
        name
        for base in kind.__mro__
        if base is BaseModel or base.__module__ == "builtins"
        for name in dir(base)
    }
    names = {*dir(thing), *getattr(kind, "model_fields", ()), *getattr(kind, "__annotations__", ())}
    return {
        name: parameters(getattr(kind, name)) if _is_method(kind, name) else None
        for name in sorted(names - inherited)
        if not name.startswith("_")
    }


def _is_method(kind, name):
    found = inspect.getattr_static(kind, name, None)
    return inspect.isfunction(found) or isinstance(found, classmethod | staticmethod)


def exported(thing):
    if inspect.isclass(thing):
        return {"parameters": parameters(thing), "members": members(thing)}
    return {"parameters": parameters(thing) if inspect.isfunction(thing) else None, "members": {}}


def flags(app):
    """For each command, its flags and arguments with their defaults and environment variables."""
    found, todo = {}, [("", typer.main.get_command(app))]
    for name, command in todo:
        found[name] = {
            flag: [_default(each.default), each.envvar]
            for each in command.params
            for flag in (*each.opts, *each.secondary_opts)
        }
        todo += [
            (f"{name} {word}".strip(), inner)
            for word, inner in getattr(command, "commands", {}).items()
        ]
    return found


def given_to_hooks(engine, model):
    """The objects that a plug-in or a caller is handed, by the expression that reaches each."""
    from engine import Draft, Drafter, Drafting, Speculative

    seen = {"engine": engine}

    class Spying(Drafting):
        def propose(self, order):
            seen["order"] = order
            return Draft()

    class Spy(Drafter):
        type: str = "spy"

        def start(self, target, supplies):
            seen["supplies"] = supplies
            return Spying()

    class Watched(Speculative):
        type: str = "watched"

        def rounds(self, run):
            seen["run"], seen["node"] = run, run.tree.add(0, None)
            run.tree.keep()
            yield from super().rounds(run)

    recipe = {"model": model, "prompt": "Hi", "max_tokens": 4, "strategy": Watched(drafter=Spy())}
    seen["plan"] = engine.plan(recipe)
    engine.run(recipe)
    routes = [
        *seen,
        *("run.start", "run.start.rules", "run.tree", "run.prefixes", "run.model.card"),
        *("order.chain", "supplies.shelf", "supplies.heads"),
    ]
    return {route: eval(route, {}, seen) for route in routes}
