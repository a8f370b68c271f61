"""From a Python function to a functional graph of the operators that have a lowering."""

import inspect
import sys
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import takewhile
from typing import Any

import sympy
import torch
from torch.fx import traceback as fx_traceback
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils import _pytree as pytree

from warpsmith._errors import ArgumentError
from warpsmith.frontend.operators import LOWERINGS
from warpsmith.frontend.operators.registry import aten
from warpsmith.frontend.source import Line, Origin, stack_trace, user_lines

DEPENDS_ON_DATA = "control flow or a size depends on a tensor's values, which a kernel cannot follow; use torch.where"

# Core ATen keeps these whole.
_ALSO_DECOMPOSED = (
    *(aten.gelu, aten.elu, aten.leaky_relu, aten.hardtanh, aten.native_layer_norm, aten.native_group_norm),
    *(aten.linalg_vector_norm, aten._fused_rms_norm, aten.addmv, aten.native_dropout, aten.ldexp),
    *(aten._native_batch_norm_legit_no_training, aten.permute_copy, aten.narrow_copy),
)


class _Locator(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Gives each node the user's call stack. By itself `torch.export` keeps only the frames of `forward` methods."""

    last_method = ""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # torch.cond traces its branches with Dynamo, which would trace this method too.
        if torch.compiler.is_dynamo_compiling():
            return function(*args, **(kwargs or {}))
        frames = traceback.walk_stack(sys._getframe(1))
        inner = takewhile(lambda each: each[0].f_code is not _Root.forward.__code__, frames)
        fx_traceback.set_stack_trace(stack_trace(user_lines(inner)[::-1]))
        if args and isinstance(args[0], torch.Tensor):
            self.last_method = getattr(function, "__name__", "")
        return function(*args, **(kwargs or {}))


class _Root(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], locator: _Locator) -> None:
        super().__init__()
        # The module of a bound method brings its parameters.
        self.owner = getattr(function, "__self__", function)
        # In a tuple, a module is not registered a second time.
        self._traced = function, locator

    def forward(self, *arguments: Any) -> Any:
        function, locator = self._traced
        with fx_traceback.preserve_node_meta(), locator:
            return function(*arguments)


def signature_of(function: Callable[..., Any]) -> inspect.Signature | None:
    try:
        return inspect.signature(function.forward if isinstance(function, torch.nn.Module) else function)
    except ValueError:
        return None


def parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    signature = signature_of(function)
    parameters = takewhile(
        lambda each: each.kind < each.VAR_POSITIONAL, signature.parameters.values() if signature else ()
    )
    names = [each.name for each in parameters][:count]
    return names + [f"input_{index}" for index in range(len(names), count)]


def shapes_by_position(dynamic_shapes: Any, names: Sequence[str]) -> tuple[Any, ...]:
    if isinstance(dynamic_shapes, Mapping):
        if unknown := set(dynamic_shapes) - set(names):
            raise ArgumentError(
                f"dynamic_shapes names {min(map(repr, unknown))}, but the arguments are {', '.join(names)}"
            )
        return tuple(dynamic_shapes.get(name) for name in names)
    if dynamic_shapes is not None and (not isinstance(dynamic_shapes, Sequence) or len(dynamic_shapes) != len(names)):
        raise ArgumentError(f"dynamic_shapes needs one item for each of the {len(names)} arguments")
    return tuple(dynamic_shapes or [None] * len(names))


def dims_by_leaf(examples: Any, shapes: Any) -> list[dict[int, Any]]:
    """What `dynamic_shapes` says of each dimension, for each leaf of the examples."""
    if isinstance(examples, torch.Tensor):
        return [dict(enumerate(shapes)) if isinstance(shapes, Sequence) else dict(shapes or {})]
    if isinstance(examples, Mapping) and isinstance(shapes, Mapping):
        return [dims for key, each in examples.items() for dims in dims_by_leaf(each, shapes.get(key))]
    if isinstance(examples, Sequence) and isinstance(shapes, Sequence) and len(examples) == len(shapes):
        return [dims for pair in zip(examples, shapes, strict=True) for dims in dims_by_leaf(*pair)]
    return [{} for _ in pytree.tree_leaves(examples)]


def is_column_major(tensor: Any) -> bool:
    """As a weight is that was passed as `weight.T`."""
    is_matrix = tensor.ndim == 2 and all(isinstance(size, int) and size > 1 for size in tensor.shape)
    return is_matrix and not tensor.is_complex() and tensor.stride() == (1, tensor.shape[0])


def _stand_in(example: Any, dims: Mapping[int, Any]) -> Any:
    """Shares no memory with another example, and has no dynamic size of 1, which `torch.export` would compile in."""
    if not isinstance(example, torch.Tensor):
        return example
    named = {dim % example.ndim for dim, each in dims.items() if hasattr(each, "__name__") and example.ndim}
    shape = [max(size, 2) if dim in named else size for dim, size in enumerate(example.shape)]
    if is_column_major(example) and not any(dims.values()):
        return torch.empty_like(example, requires_grad=False)
    return torch.empty(shape, dtype=example.dtype, device=example.device)


def export(function: Callable[..., Any], examples: tuple[Any, ...], shapes: tuple[Any, ...], definition: Line) -> Any:
    leaves, structure = pytree.tree_flatten(examples)
    stand_ins = pytree.tree_unflatten(map(_stand_in, leaves, dims_by_leaf(examples, shapes)), structure)
    locator = _Locator()
    try:
        dynamic = (shapes,) if any(each is not None for each in shapes) else None
        return torch.export.export(_Root(function, locator), stand_ins, dynamic_shapes=dynamic, strict=False)
    except Exception as error:
        line = (user_lines(traceback.walk_tb(error.__traceback__)) or [definition])[-1]
        if isinstance(error, GuardOnDataDependentSymNode):
            raise Origin(line, f"Tensor.{locator.last_method}").error(DEPENDS_ON_DATA) from None
        raise Origin(line).error(f"torch.export failed: {type(error).__name__}: {error}") from error


def guards_of(program: Any) -> list[Any]:
    """What the trace took for granted, as `x.shape[0] % 2 == 0` does under `Dim.AUTO`."""
    examples = (node.meta.get("val") for node in program.graph.find_nodes(op="placeholder"))
    sizes = [size for each in examples for size in getattr(each, "shape", [each]) if isinstance(size, torch.SymInt)]
    if not sizes:
        return []
    environment, symbols = sizes[0].node.shape_env, set().union(*(size.node.expr.free_symbols for size in sizes))
    guards = (environment.replace(guard.expr) for guard in environment.guards)
    # Tracing assumes that no size is 0 or 1, and its graphs hold for those too.
    return [
        sympy.Or(each, *(symbol < 2 for symbol in each.free_symbols)) for each in guards if each.free_symbols <= symbols
    ]


@cache
def _decompositions() -> dict[Any, Any]:
    table = torch.export.default_decompositions().materialize() | torch._decomp.get_decompositions(_ALSO_DECOMPOSED)

    def is_lowered(operator: Any) -> bool:
        # The overloads that PyTorch defines by other operators have other arguments.
        is_composite = operator.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)
        return operator in LOWERINGS or (operator.overloadpacket in LOWERINGS and not is_composite)

    return {operator: each for operator, each in table.items() if not is_lowered(operator)}


def decompose(program: Any, definition: Line) -> Any:
    with warnings.catch_warnings():
        # They are about PyTorch's use of its own deprecated classes.
        warnings.simplefilter("ignore", FutureWarning)
        try:
            return program.run_decompositions(dict(_decompositions()))
        except Exception as error:
            raise Origin(definition).error(
                f"PyTorch could not decompose it: {type(error).__name__}: {error}"
            ) from error
