"""`Kernel.run` while `torch.compile` traces it: the outputs get symbolic shapes, and the launch is the kernel's op."""

from typing import Any

import torch

from warpsmith._arrays import empty_beside
from warpsmith._launchable import Launchable, kernels_by_key
from warpsmith._sizes import evaluate_size, parse_size
from warpsmith._torch import op_name

# Dynamo cannot trace a regular expression.
torch.compiler.assume_constant_result(parse_size)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _op_name(key: str) -> str:
    return op_name(kernels_by_key[key])


def _symbols(kernel: Launchable, values: dict[str, Any]) -> dict[str, Any]:
    symbols = {}
    for argument in kernel.arguments:
        value = values.get(argument.name)
        if argument.role == "input" and isinstance(value, torch.Tensor):
            for label, size in zip(argument.shape, value.shape, strict=False):
                if isinstance(label, str):
                    symbol, times, plus = parse_size(label)
                    if symbol and symbol not in symbols:
                        symbols[symbol] = (size - plus) // times
    return symbols


def _outputs(kernel: Launchable, values: dict[str, Any]) -> dict[str, Any] | None:
    """None if the labels of the axes do not give some output's shape."""
    tensors = [value for value in values.values() if isinstance(value, torch.Tensor)]
    symbols, outputs = _symbols(kernel, values), {}
    for argument in kernel.arguments:
        if argument.role == "output":
            outputs[argument.name] = values.get(argument.name)
            if outputs[argument.name] is None:
                shape = tuple(evaluate_size(label, symbols) for label in argument.shape)
                if not tensors or any(size is None for size in shape):
                    return None
                outputs[argument.name] = empty_beside(tensors[0], shape, argument.dtype)
    return outputs


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _run_outside_the_graph(kernel: Launchable, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    return kernel._run(arguments, keywords)


def run(kernel: Launchable, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    names = [argument.name for argument in kernel.arguments]
    # The op has no other option, and a faulty call gets the usual message.
    op_takes = len(arguments) <= len(names) and all(key in ("pdl", *names[len(arguments) :]) for key in keywords)
    values = {**dict(zip(names, arguments, strict=False)), **keywords}
    outputs = _outputs(kernel, values) if op_takes else None
    if outputs is None:
        return dict(_run_outside_the_graph(kernel, arguments, keywords))
    op = getattr(torch.ops.warpsmith, _op_name(kernel._key)).default
    op(*[outputs.get(name, values.get(name)) for name in names], pdl=keywords.get("pdl", True))
    return outputs
