"""Configuration files: YAML in which every key must be known."""

import difflib
import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import yaml

from mcgpu.errors import InputError

T = TypeVar("T")


class _Loader(yaml.SafeLoader):
    """Reads ``1e7`` as a number, as YAML 1.2 does, and refuses a key given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"the key {key.value!r} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"),
    list("-+0123456789."),
)


def read_yaml(path: str | PathLike[str]) -> dict[str, Any]:
    """Read a YAML file that holds one mapping."""
    try:
        content = yaml.load(Path(path).read_bytes(), _Loader)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        cause = getattr(error, "problem", None) or "it is not UTF-8 text"
        raise InputError(f"{place}: {cause}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected lines of `key: value`")
    return content


def choice(name: str, value: Any, known: Iterable[str]) -> str:
    """Return ``value`` if it is one of ``known``; otherwise suggest the nearest."""
    known = list(known)
    if value in known:
        return str(value)
    near = difflib.get_close_matches(str(value).lower(), known, n=1, cutoff=0.5)
    hint = f"did you mean {near[0]!r}?" if near else f"expected one of {', '.join(known)}"
    raise InputError(f"unknown {name} {value!r}; {hint}")


def check_keys(
    mapping: Any, known: Iterable[str], where: str, required: Iterable[str] = ()
) -> Mapping[str, Any]:
    """Return ``mapping`` if it has every required key and no unknown one."""
    if not isinstance(mapping, Mapping):
        raise InputError(f"{where}: expected `key: value` pairs, not {mapping!r}")
    known = list(known)
    try:
        for key in mapping:
            choice("key", key, known)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    for key in required:
        if key not in mapping:
            raise InputError(f"{where}: the key {key!r} is missing")
    return mapping


def build(make: Callable[..., T], mapping: Any, where: str) -> T:
    """Call ``make(**mapping)``, checking the keys against its signature."""
    parameters = inspect.signature(make).parameters
    required = [name for name, p in parameters.items() if p.default is p.empty]
    check_keys(mapping, parameters, where, required)
    try:
        return make(**mapping)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
