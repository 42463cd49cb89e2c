"""`help()` of any public call gives its parameters, answer, errors, cost and an example. Doctests run the examples."""

import importlib
import importlib.util
import inspect
import re
import typing

import pytest

import warpwood as ww

EXTRAS = {
    "warpwood.jax": "jax",
    "warpwood.dask": "dask",
    "warpwood.huggingface": "transformers",
}  # and the package that each needs
CALLED_BY_SYNTAX = ("__getitem__", "__call__")
ORDER = ["Parameters", "Attributes", "Returns", "Raises", "See Also", "Notes", "Examples"]


def exports():
    yield from ((name, getattr(ww, name)) for name in ww.__all__)
    for module, package in EXTRAS.items():
        if importlib.util.find_spec(package):
            for name, value in vars(importlib.import_module(module)).items():
                if not name.startswith("_") and f"{getattr(value, '__module__', None)}.".startswith(f"{module}."):
                    yield f"{module}.{name}", value


def members(cls):
    """The public methods and properties that a class has from warpwood."""
    for name in dir(cls):
        member = inspect.getattr_static(cls, name)
        function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
        is_ours = inspect.isfunction(function) and function.__module__.startswith("warpwood")
        if is_ours and (not name.startswith("_") or name in CALLED_BY_SYNTAX):
            prefix = "warpwood.jax." * (cls.__module__ == "warpwood.jax")
            yield prefix + function.__qualname__, member if isinstance(member, property) else function


def public():
    found = dict(exports())
    for cls in list(filter(inspect.isclass, found.values())):
        found.update(members(cls))
    return found


PUBLIC = public()


def sections_of(docstring):
    summary, *parts = re.split(r"^([A-Z][A-Za-z ]+)\n-{3,}\n", inspect.cleandoc(docstring), flags=re.MULTILINE)
    return summary, dict(zip(parts[::2], parts[1::2], strict=True))


def described(section):
    """The names in a section that have an indented description under them."""
    headings = re.findall(r"^(\S.*)\n +\S", section, flags=re.MULTILINE)
    return [name.lstrip("*") for heading in headings for name in heading.split(" : ")[0].split(", ")]


def parameters_of(call):
    return [name for name in inspect.signature(call).parameters if name not in ("self", "cls")]


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_has_the_sections_that_apply(name):
    call = PUBLIC[name]
    summary, sections = sections_of(call.__doc__ or "")
    assert summary.partition("\n")[0].endswith("."), "the first line is a whole sentence"
    assert list(sections) == [title for title in ORDER if title in sections]
    assert ">>> " in sections.get("Examples", "")
    if isinstance(call, property):
        assert described(sections.get("Returns", ""))
    elif hasattr(call, "_fields"):
        assert described(sections.get("Attributes", "")) == list(call._fields)
    elif not inspect.isabstract(call):
        assert described(sections.get("Parameters", "")) == parameters_of(call)
        assert sections.get("Notes"), "the cost goes under Notes"
        if parameters_of(call):
            owner = "Graph" if name.startswith("Network.") else name.partition(".")[0]
            is_stated_on_class = name != owner and owner in PUBLIC and " raises `" in PUBLIC[owner].__doc__
            assert described(sections.get("Raises", "")) or is_stated_on_class
        if inspect.isfunction(call) and call.__annotations__["return"] != "None":
            assert described(sections.get("Returns", ""))


@pytest.mark.parametrize("name", [name for name, call in PUBLIC.items() if not inspect.isclass(call)])
def test_no_answer_is_any(name):
    function = getattr(PUBLIC[name], "fget", PUBLIC[name])
    assert function.__annotations__["return"] != "Any"
    for signature in typing.get_overloads(function) or [function]:
        answer = signature.__annotations__["return"]
        # Only a dtype, a Python list's items and the inner layout of a `Structure` may be unknown.
        known = re.sub(r"\b(NDArray|list|Structure)\[Any\]", "", answer)
        assert not re.search(r"\b(Any|Answer|object)\b", known), answer
