"""Finds a kernel in the loaded bundles by what it computes."""

import json
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from warpsmith._bundle import open_bundles
from warpsmith._errors import MissingKernelError
from warpsmith._kernel import Kernel

# These change how a kernel computes, but not what.
_FREE_KEYS = ("name", "schedule", "batch_invariant")


class OneOf:
    """Any of these values will do. A miss suggests the first."""

    def __init__(self, *values: Any) -> None:
        self.values = values


def _differences(
    wanted: Mapping[str, Any], built: Mapping[str, Any], free: set[str], prefix: str = ""
) -> Iterator[str]:
    """Describes each key in which a kernel differs. Those in `free` need not be asked for."""
    for key in {**built, **wanted}:
        want, have, path = wanted.get(key), built.get(key), prefix + key
        if isinstance(want, Mapping) and isinstance(have, Mapping):
            yield from _differences(want, have, free, f"{path}.")
            continue
        if want is None:
            same = have is None or path in free
        elif isinstance(want, OneOf):
            same = have in want.values
        else:
            same = have == (list(want) if isinstance(want, tuple) else want)
        if not same:
            yield f"no {path}" if have is None else f"{path} = {json.dumps(have)}"


def _candidates(op: str, keys: Mapping[str, Any]) -> Iterator[tuple[Kernel, list[str]]]:
    """Each kernel of that op with its differences, from the newest bundle to the oldest."""
    for bundle in open_bundles[::-1]:
        for kernel in bundle.values():
            if kernel.spec is not None and kernel.spec.get("op") == op:
                scalars = (argument.name for argument in kernel.arguments if argument.role == "scalar")
                free = {"op", *_FREE_KEYS, *scalars, *kernel._default_keys}
                yield kernel, list(_differences(keys, kernel.spec, free))


def _miss(op: str, keys: Mapping[str, Any]) -> MissingKernelError:
    def dump(value: Any) -> str:
        return json.dumps(value, default=lambda each: each.values[0] if isinstance(each, OneOf) else str(each))

    given = {key: value for key, value in keys.items() if value is not None}
    lines = [f"no loaded bundle has a {op} kernel for {dump(given)}"]
    if nearest := min(_candidates(op, keys), key=lambda pair: len(pair[1]), default=None):
        lines.append(f'The nearest, "{nearest[0].name}", has {", ".join(nearest[1])}.')
    archs = {variant.arch for bundle in open_bundles for kernel in bundle.values() for variant in kernel.variants}
    spec = dump({"kernels": [{"name": op, "op": op, **given}]})
    lines += [
        f'Build it, and then call warpsmith.load("{op}.wsb"):',
        f"  echo {shlex.quote(spec)} > {op}.json",
        f"  warpsmith compile {op}.json --arch {','.join(sorted(archs)) or 'sm_90a'} -o {op}.wsb",
    ]
    return MissingKernelError("\n".join(lines))


def find(op: str, /, **keys: Any) -> Kernel:
    """The kernel with these spec keys, and the default for every other one, from the newest bundle that has it.

    Keys that only give a launch scalar its default, such as `eps`, are compared only when they are given.
    """
    for kernel, differences in _candidates(op, keys):
        if not differences:
            return kernel
    raise _miss(op, keys)


def supports(op: str, /, **keys: Any) -> bool:
    """Whether `find` would succeed."""
    return any(not differences for _, differences in _candidates(op, keys))
