"""Reads the weights and the activation of one of transformers' `*Experts` modules, whatever its family."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import torch

from warpsmith_plugins import readers
from warpsmith_plugins.matrix import Matrix
from warpsmith_plugins.ops import aligned
from warpsmith_plugins.self_check import activate
from warpsmith_plugins.store import UnservedError

#: What the readers call each of a projection's tensors, by its suffix in transformers.
_NAMES = {"": "weight", "_scale_inv": "weight_scale_inv", "_bias": "bias", "_activation_scale": "input_scale"}


def _lay_out_for_tma(weight: torch.Tensor, is_transposed: bool) -> None:
    """Aligned rows along k, which a mapped file need not have. The shape and values stay, and so does one copy."""
    rows = weight.data.mT if is_transposed else weight.data
    with torch.inference_mode(weight.is_inference()):
        if (moved := aligned(rows)) is not rows:
            weight.data = moved.mT if is_transposed else moved


class _Projection(readers.Parameters):
    def __init__(self, module: Any, name: str, stacked: int) -> None:
        weight = getattr(module, name)
        if type(weight.data) is not torch.Tensor:
            raise UnservedError(f"its weights are of the class {type(weight.data).__name__}")
        if not torch.compiler.is_compiling():
            _lay_out_for_tma(weight, module.is_transposed)
        self._tensors: dict[str, Any] = {ours: getattr(module, name + suffix, None) for suffix, ours in _NAMES.items()}
        self._tensors["weight"] = weight.mT if module.is_transposed else weight
        super().__init__(module, [self._tensors["weight"].shape[1] // stacked] * stacked, name)

    def find(self, *names: str, into: str | None = None) -> Any:
        found = [tensor for name in names if (tensor := self._tensors.get(name)) is not None]
        return found[0].detach() if found else None

    def read(self) -> Matrix:
        dtype = self._tensors["weight"].dtype
        if dtype == torch.int8:
            return readers.mxfp4(self)
        if dtype == torch.float8_e4m3fn:
            return readers.fp8(self, block=getattr(self.layer, "block_size", None))
        return readers.unquantized(self)


def read_matrices(module: Any) -> tuple[Matrix, Matrix]:
    first = _Projection(module, "gate_up_proj", 2) if module.has_gate else _Projection(module, "up_proj", 1)
    gate_up = first.read()
    rows = gate_up.format.get("block", [1])[0]
    if module.has_gate and gate_up.n // 2 % rows > rows // 2:
        raise UnservedError("its scales' shape does not tell whether gate and up share a block")
    return gate_up, _Projection(module, "down_proj", 1).read()


def _candidates(module: Any) -> Iterator[dict[str, Any]]:
    """The sets of keys that the module's constants could stand for, simplest first."""

    def choices(key: str, *names: str) -> list[dict[str, Any]]:
        values = [getattr(module, name, None) for name in names]
        return [{}, *({key: value} for value in values if isinstance(value, int | float) and 0 < value < torch.inf)]

    functions = choices("alpha", "alpha", "swiglu_alpha") + [{"activation": f} for f in ("gelu", "gelu_tanh", "relu2")]
    if not module.has_gate:
        return ({**function, "gated": False} for function in functions)
    options = (
        functions,
        choices("limit", "limit", "swiglu_limit"),
        [{}, {"up_offset": 1}],
        [{}, {"interleaved": True}],
    )
    return ({key: value for part in parts for key, value in part.items()} for parts in product(*options))


def activation_keys(module: Any, device: torch.device) -> dict[str, Any]:
    """Families spell their activations in many ways, so this runs the module's own and sees which of ours it is."""
    generator = torch.Generator().manual_seed(0)
    # Rows from well inside the curve's bend to far beyond any clamp.
    sizes = torch.logspace(-1, 3, 32, dtype=torch.float32, device="cpu")[:, None]
    x = (torch.randn(32, 64, generator=generator, dtype=torch.float32, device="cpu") * sizes).to(device)
    theirs = module._apply_gate(x.clone()) if module.has_gate else module.act_fn(x.clone())
    for keys in _candidates(module):
        if ((activate(x, keys) - theirs).abs() <= 1e-5 * (theirs.abs() + sizes.to(device) ** 2)).all():
            return keys
    raise UnservedError("its activation is none of moe_layer's")
