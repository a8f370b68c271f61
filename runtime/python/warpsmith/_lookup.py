"""Finds a kernel in the loaded bundles by what it computes."""

import json
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from warpsmith._bundle import Bundle, open_bundles
from warpsmith._errors import DeviceError, MissingKernelError, NoGpuError
from warpsmith._kernel import Kernel
from warpsmith._spelling import plain, spells

# These change how a kernel computes, but not what.
_FREE_KEYS = ("name", "schedule", "batch_invariant")


class OneOf:
    """Any of these values will do. A miss suggests the first."""

    def __init__(self, *values: Any) -> None:
        self.values = values


def _matches(want: Any, have: Any) -> bool:
    if isinstance(want, OneOf):
        return any(_matches(each, have) for each in want.values)
    if isinstance(have, str):
        return spells(want, have)
    return bool(have == (list(want) if isinstance(want, tuple) else want))


def _differences(
    wanted: Mapping[str, Any], built: Mapping[str, Any], free: set[str], prefix: str = ""
) -> Iterator[str]:
    """Describes each key in which a kernel differs. Those in `free` need not be asked for."""
    for key in {**built, **wanted}:
        want, have, path = wanted.get(key), built.get(key), prefix + key
        if isinstance(want, Mapping) and isinstance(have, Mapping):
            yield from _differences(want, have, free, f"{path}.")
            continue
        if key.startswith(("_", "$")):
            continue
        if want is None:
            same = have is None or path in free
        else:
            same = want == have if path == "name" else _matches(want, have)
        if not same:
            yield f"no {path}" if have is None else f"{path} = {json.dumps(have)}"


def _candidates(op: str, keys: Mapping[str, Any]) -> Iterator[tuple[Bundle, Kernel, list[str]]]:
    """Each kernel of that op with its differences, from the newest bundle to the oldest."""
    for bundle in open_bundles[::-1]:
        for kernel in bundle.values():
            if kernel.spec is not None and spells(op, kernel.spec.get("op", "")):
                scalars = (argument.name for argument in kernel.arguments if argument.role == "scalar")
                free = {"op", *_FREE_KEYS, *scalars, *kernel._default_keys}
                yield bundle, kernel, list(_differences(keys, kernel.spec, free))


def _misfit(bundle: Bundle, kernel: Kernel, device: object) -> str:
    """Why the device cannot run the kernel. Empty if it can."""
    try:
        kernel.prepare(device or ("sim" if bundle.simulated_arch else "cuda"))
    except NoGpuError as error:
        # The simulator stands in for whichever GPU a kernel was built for.
        return str(error) if device else ""
    except DeviceError as error:
        return str(error)
    return ""


def _miss(op: str, keys: Mapping[str, Any]) -> MissingKernelError:
    def dump(value: Any) -> str:
        return json.dumps(value, default=lambda each: each.values[0] if isinstance(each, OneOf) else plain(each))

    given = {key: value for key, value in keys.items() if value is not None}
    lines = [f"no loaded bundle has a {op} kernel for {dump(given)}"]
    if nearest := min(_candidates(op, keys), key=lambda each: len(each[2]), default=None):
        lines.append(f'The nearest, "{nearest[1].name}", has {", ".join(nearest[2])}.')
    archs = {variant.arch for bundle in open_bundles for kernel in bundle.values() for variant in kernel.variants}
    spec = dump({"kernels": [{"name": op, "op": op, **given}]})
    lines += [
        f'Build it, and then call warpsmith.load("{op}.wsb"):',
        f"  echo {shlex.quote(spec)} > {op}.json",
        f"  warpsmith compile {op}.json --arch {','.join(sorted(archs)) or 'sm_90a'} -o {op}.wsb",
    ]
    return MissingKernelError("\n".join(lines))


def find(op: str, /, *, device: object = None, **keys: Any) -> Kernel:
    """The kernel with these spec keys, and the default for every other one, from the newest bundle that has it.

    Keys that only give a launch scalar its default, such as `eps`, are compared only when they are given. The kernel
    must run on `device`, where it is prepared: by default the current GPU, if there is one.
    """
    misfit = ""
    for bundle, kernel, differences in _candidates(op, keys):
        if not differences and not (misfit := _misfit(bundle, kernel, device)):
            return kernel
    raise MissingKernelError(f"a {op} kernel with these keys is loaded, but: {misfit}") if misfit else _miss(op, keys)


def supports(op: str, /, *, device: object = None, **keys: Any) -> bool:
    """Whether `find` would succeed."""
    return any(not (others or _misfit(bundle, kernel, device)) for bundle, kernel, others in _candidates(op, keys))
