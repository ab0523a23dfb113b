"""Write docs/api.md from the docstrings: `python -m docs.build_api`."""

import inspect
import re
from importlib import import_module
from pathlib import Path

PAGE = Path(__file__).with_name("api.md")
MODULES = [
    "torchentropy",
    "torchentropy.functional",
    "torchentropy.features.companions",
    "torchentropy.data",
    "torchentropy.data.simulate",
    "torchentropy.archive",
    "torchentropy.report",
    "torchentropy.lightning",
]
# Methods that the package calls on its own classes. docs/extending.md covers them.
HOOKS = ("torchentropy.methods", "torchentropy.features.companions")


def markdown(docstring):
    """Google-style sections as lists, and examples as code."""
    paragraphs = []
    for paragraph in docstring.split("\n\n"):
        head, _, body = paragraph.partition("\n")
        if ">>>" in paragraph:
            example = inspect.cleandoc("\n" + paragraph.removeprefix("Example:\n"))
            paragraph = f"```pycon\n{example}\n```"
        elif re.fullmatch(r"[A-Z]\w+:", head):
            items = re.sub(r"(?m)^([\w, *]+):", r"- `\1`:", inspect.cleandoc("\n" + body))
            paragraph = f"{head}\n\n{items}"
        paragraphs.append(paragraph)
    return "\n\n".join(paragraphs)


def entry(name, thing, level):
    signature = inspect.signature(thing)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    call = signature.replace(parameters=parameters, return_annotation=signature.empty)
    return f"{'#' * level} {name}\n\n`{name}{call}`\n\n{markdown(inspect.getdoc(thing))}"


def public_names(module):
    own = [n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    return sorted(name for name in getattr(module, "__all__", own) if not name.startswith("_"))


def sections():
    yield "# API reference\n\nBuilt from the docstrings by `python -m docs.build_api`."
    seen = set()
    for module in map(import_module, MODULES):
        yield f"## {module.__name__}"
        if module.__name__ != "torchentropy":
            yield markdown(inspect.getdoc(module))
        for name in public_names(module):
            thing = getattr(module, name)
            if not callable(thing) or thing in seen:
                continue
            seen.add(thing)
            yield entry(name, thing, 3)
            if inspect.isclass(thing) and not thing.__module__.startswith(HOOKS):
                for key in vars(thing):
                    member = getattr(thing, key, None)
                    is_method = inspect.isfunction(member) or inspect.ismethod(member)
                    is_own = is_method and member.__module__ == thing.__module__
                    if key[0] != "_" and is_own and member.__doc__:
                        yield entry(f"{name}.{key}", member, 4)


def build():
    return "\n\n".join(sections()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(build(), encoding="utf-8")
