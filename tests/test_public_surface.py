"""Every released name, argument and flag is still there, with its default.

`python tests/test_public_surface.py` records today's surface in public_surface.txt. Do that at a release only.
"""

import dataclasses
import inspect
import re
from pathlib import Path

import typer

import veilfit
from veilfit.cli.main import app
from veilfit.releases.registry import METHODS

RECORD = Path(__file__).with_name("public_surface.txt")


def arguments(name, function):
    yield name
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        position = f" at {place}" if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else ""
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        if not parameter.name.startswith("_") and parameter.kind is not parameter.VAR_KEYWORD:
            yield f"{name}({parameter.name}{position}{default})"


def surface():
    for name in veilfit.__all__:
        public = getattr(veilfit, name)
        if not inspect.isclass(public):
            yield from arguments(name, public)
            continue
        # Only the estimators and splitters are built by users.
        built = not dataclasses.is_dataclass(public) and not issubclass(public, Exception)
        yield from arguments(name, public) if built else [name]
        for base in public.__mro__:
            for member, value in vars(base).items() if base.__module__.startswith("veilfit") else ():
                if not member.startswith(("_", "set_")):
                    whole = f"{name}.{member}"
                    yield from arguments(whole, value) if inspect.isfunction(value) else [whole]
    for method, entry in METHODS.items():
        # An option that both of a method's classes take has the default of the one without an epsilon.
        fields = [field for made_by in reversed(entry.classes()) for field in dataclasses.fields(made_by)]
        defaults = {field.name: field.default for field in fields}
        if entry.private_home:
            defaults["epsilon"] = None
        yield from (f"protect(method={method!r}, {o.name} = {defaults[o.name]!r})" for o in entry.options)
    for name, command in typer.main.get_command(app).commands.items():
        for place, parameter in enumerate(command.params):
            for flag in parameter.opts:
                yield f"veilfit {name} {flag if flag[0] == '-' else f'ARGUMENT {place}'}"


def test_nothing_released_is_gone_or_changed():
    today = set(surface())
    today |= {re.sub(r" = .*", ")", line) for line in today}  # A required argument may become optional.
    assert set(RECORD.read_text().splitlines()) - today == set()


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in sorted(set(surface()))))
