"""A compiled function."""

import inspect
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any

import sympy
import torch
from torch.utils import _pytree as pytree

from warpsmith._errors import ArgumentError
from warpsmith._handle import ProcessLocal
from warpsmith._kernel import Kernel
from warpsmith.frontend.convention import Binding, Convention, Slot, Step
from warpsmith.frontend.ir import spell

_REMEMBERED_SHAPES = 1024


def _evaluate(value: Any, sizes: dict[Any, int]) -> Any:
    if isinstance(value, tuple):
        return tuple(_evaluate(each, sizes) for each in value)
    if not isinstance(value, sympy.Basic):
        return value
    number = sympy.sympify(value.xreplace(sizes))
    return bool(number) if number.is_Boolean else int(number) if number.is_Integer else float(number)


def _describe(value: Any) -> Any:
    return (value.dtype, value.shape) if isinstance(value, torch.Tensor) else (None, value)


class Fused(ProcessLocal):
    """What `warpsmith.fuse` returns. It is called as the function is, and writes to the same arguments."""

    def __init__(self, kernel: Kernel, mlir: str, convention: Convention, signature: inspect.Signature | None) -> None:
        self.kernel = kernel
        #: The `fuse` IR that the kernel was compiled from.
        self.mlir = mlir
        self._convention, self._signature = convention, signature
        self._specialise = lru_cache(_REMEMBERED_SHAPES)(self._specialise_anew)
        self._copies: dict[tuple[int, Any], tuple[int, Any]] = {}

    def __repr__(self) -> str:
        return f"<warpsmith.Fused {self.kernel.name}{self._parameters()}>"

    def _parameters(self) -> str:
        return f"({', '.join(slot.name for slot in self._convention.slots[: self._convention.argument_count])})"

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        ports, result = self.bind(*arguments, **keywords)
        self.kernel(**ports)
        return result

    def bind(self, /, *arguments: Any, **keywords: Any) -> tuple[dict[str, Any], Any]:
        """Does all but launch. Returns the keyword arguments for `kernel`, and the result that it will fill."""
        values = self._leaves(arguments, keywords)
        slots, bindings = self._specialise(tuple(map(_describe, values)))
        tensors = [value for value in values if isinstance(value, torch.Tensor)]
        device = tensors[0].device if tensors else torch.get_default_device()
        for slot in slots[len(values) :]:
            is_result = slot.dtype and slot.value is None
            values.append(torch.empty(slot.shape, dtype=slot.dtype, device=device) if is_result else slot.value)
        ports = {}
        for each in bindings:
            slot, value = slots[each.slot], values[each.slot]
            if isinstance(slot.value, torch.Tensor) and not slot.is_written:
                value = self._on_device(value, device)
            ports[each.port] = self._view(value, each, slot) if slot.dtype else value
        results = [values[slot] for slot in self._convention.results]
        return ports, pytree.tree_unflatten(results, self._convention.result_structure)

    def _error(self, fault: str) -> ArgumentError:
        return ArgumentError(f'call "{self.kernel.name}": {fault}')

    def _leaves(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any]:
        if keywords and self._signature:
            try:
                bound = self._signature.bind(*arguments, **keywords)
            except TypeError as error:
                raise self._error(str(error)) from None
            arguments, keywords = bound.args, bound.kwargs
        expected = self._convention.argument_structure
        leaves, structure = pytree.tree_flatten((arguments, keywords))
        if structure != expected:
            raise self._error(f"it takes arguments like its examples, {self._parameters()}")
        for leaf in leaves:
            if not isinstance(leaf, torch.Tensor | Hashable):
                raise self._error(f"it takes torch tensors, not {type(leaf).__name__}")
        return list(leaves)

    def _sizes(self, given: Sequence[tuple[Any, Any]]) -> dict[Any, int]:
        """Each symbol takes its value from the first argument that has it."""
        sizes: dict[Any, int] = {}
        for slot, (dtype, actual) in zip(self._convention.slots, given, strict=False):
            pairs = zip(slot.shape, actual, strict=False) if dtype else [(slot.value, actual)]
            for expression, number in pairs:
                if isinstance(expression, sympy.Basic) and isinstance(number, int):
                    (symbol,) = expression.free_symbols
                    times, plus = int(expression.coeff(symbol)), int(expression.subs(symbol, 0))
                    sizes.setdefault(symbol, (number - plus) // times)
        return sizes

    def _spell(self, value: Any) -> str:
        return spell(value, self._convention.size_names)

    def _check(self, slot: Slot, dtype: Any, actual: Any, sizes: dict[Any, int]) -> None:
        if slot.dtype is None:
            if dtype or actual != (sizes.get(slot.value) if isinstance(slot.value, sympy.Basic) else slot.value):
                found = "a tensor" if dtype else repr(actual)
                remedy = "to vary it, fuse with a tensor there"
                raise self._error(f"{slot.name} is {found}, but {slot.value!r} is compiled in; {remedy}")
        elif dtype != slot.dtype:
            raise self._error(f"{slot.name} is {dtype or repr(actual)}, but must be a tensor of {slot.dtype}")
        elif len(actual) != len(slot.shape) or tuple(actual) != _evaluate(slot.shape, sizes):
            expected = f"[{', '.join(map(self._spell, slot.shape))}]{self._where(sizes)}"
            raise self._error(f"{slot.name} has the shape {list(actual)}, but must have {expected}")

    def _where(self, sizes: dict[Any, int]) -> str:
        known = " and ".join(f"{self._spell(symbol)} is {size}" for symbol, size in sizes.items())
        return known and f", where {known}"

    def _specialise_anew(self, given: tuple[tuple[Any, Any], ...]) -> tuple[list[Slot], list[Binding]]:
        """Checks a call's types and shapes, and works out its sizes."""
        convention, sizes = self._convention, self._sizes(given)
        for slot, (dtype, actual) in zip(convention.slots, given, strict=False):
            self._check(slot, dtype, actual, sizes)
        for condition in convention.conditions:
            if not _evaluate(condition, sizes):
                raise self._error(f"it was compiled for {self._spell(condition)}{self._where(sizes)}")
        slots = [
            Slot(slot.name, slot.dtype, _evaluate(slot.shape, sizes), _evaluate(slot.value, sizes), slot.is_written)
            for slot in convention.slots
        ]
        bindings = [
            Binding(
                each.port,
                each.slot,
                tuple(Step(step.method, _evaluate(step.arguments, sizes)) for step in each.path),
                _evaluate(each.shape, sizes),
            )
            for each in convention.bindings
        ]
        return slots, bindings

    def _on_device(self, constant: Any, device: Any) -> Any:
        """A constant on another device is copied, and again after it has changed."""
        if constant.device == device:
            return constant.detach()
        version = 0 if constant.is_inference() else constant._version
        if self._copies.get((id(constant), device), (None,))[0] != version:
            self._copies[id(constant), device] = version, constant.detach().to(device)
        return self._copies[id(constant), device][1]

    def _view(self, tensor: Any, binding: Binding, slot: Slot) -> Any:
        if slot.dtype == torch.complex64:
            tensor = torch.view_as_real(tensor.resolve_conj())
        if not binding.path and tensor.shape == binding.shape:
            return tensor
        try:
            for step in binding.path:
                tensor = getattr(tensor, step.method)(*step.arguments)
            return tensor.view(binding.shape) if slot.is_written else tensor.reshape(binding.shape)
        except RuntimeError:
            fault = f"{slot.name} is written as {list(binding.shape)}, which its strides do not allow"
            raise self._error(fault) from None
