"""A layer's weights as our kernels take them, and the format that its activations then get."""

from dataclasses import dataclass, field
from typing import Any

import torch
from warpsmith._arrays import spec_type
from warpsmith._share import WHOLE_SIDE

from warpsmith_plugins.store import UnservedError

Format = dict[str, Any]
_TENSORS = ("codes", "scale", "zero", "bias", "global_scale", "input_scale")


def scaled(type_: str, rows: int, k: int, scale: str) -> Format:
    return {"type": type_, "block": [rows, k], "scale": scale}


STATIC_FP8 = scaled("e4m3", WHOLE_SIDE, WHOLE_SIDE, "f32")
#: The one format in which every all-to-all can send tokens. Those for any other travel in 16 bits.
DISPATCHED_FP8 = scaled("e4m3", 1, 128, "f32")


def describe(*formats: Format) -> str:
    """Such as "e4m3/1x128 x e4m3/128x128"."""

    def name(type_: str, block: list[int] | None) -> str:
        if block is None:
            return type_
        rows, k = block
        return f"{type_}/{'tensor' if rows == WHOLE_SIDE else 'row' if k == WHOLE_SIDE else f'{rows}x{k}'}"

    return " x ".join(name(each["type"], each.get("block")) for each in formats)


@dataclass
class Matrix:
    """[n, k] weights, or [experts, n, k]. Four-bit codes are u8, low nibble first."""

    format: Format
    codes: torch.Tensor
    scale: torch.Tensor | None = None
    zero: torch.Tensor | None = None
    bias: torch.Tensor | None = None
    #: NVFP4's, as a factor: [1], or [experts, matrices in the stack].
    global_scale: torch.Tensor | None = None
    #: The activations' static or global scale, [1].
    input_scale: torch.Tensor | None = None
    #: The checkpoint is meant for quantised activations.
    quantizes_input: bool = False
    #: The layer's parameters that these tensors were converted from, and so take the place of.
    replaces: dict[str, str] = field(default_factory=dict)

    @property
    def n(self) -> int:
        return int(self.codes.shape[-2])

    @property
    def k(self) -> int:
        return int(self.codes.shape[-1]) * (2 if self.format["type"] in ("e2m1", "u4") else 1)

    def tensors(self) -> dict[str, torch.Tensor]:
        return {name: tensor for name in _TENSORS if (tensor := getattr(self, name)) is not None}

    def activations(self, arch: str, dtype: torch.dtype) -> Format:
        """What the checkpoint asks for where the GPU has that instruction, and otherwise 16 bits."""
        if dtype not in (torch.bfloat16, torch.float16):
            raise UnservedError(f"its activations are {spec_type(dtype)}")
        unquantized = {"type": spec_type(dtype)}
        if not self.quantizes_input:
            return unquantized
        if self.format["type"] == "e2m1":
            return self.format if arch.startswith(("sm_10", "sm_12")) else unquantized
        if arch in ("sm_80", "sm_86", "sm_87"):
            return unquantized
        if self.input_scale is not None:
            return STATIC_FP8
        rows, k = self.format["block"]
        return scaled("e4m3", 1, k, self.format["scale"] if rows == 1 else "f32")

    def without_padding(self, n: int, k: int) -> "Matrix":
        """The first n rows and k columns, which servers pad to the tiles of their own kernels."""
        if (n, k) == (self.n, self.k):
            return self
        rows, width = self.format.get("block", (1, 1))
        corners = {"codes": (n, k * self.codes.shape[-1] // self.k), "scale": (-(-n // rows), -(-k // width))}
        corners["zero"] = corners["scale"]
        cut = self.tensors()
        for name in cut.keys() & corners.keys():
            cut[name] = cut[name][..., : corners[name][0], : corners[name][1]].contiguous()
        if self.bias is not None:
            cut["bias"] = self.bias[..., :n].contiguous()
        return Matrix(self.format, **cut, quantizes_input=self.quantizes_input, replaces=self.replaces)

    def move_into(self, layer: torch.nn.Module) -> None:
        """Frees what was converted, so that there is one copy of the weights."""
        for name, parameter in self.replaces.items():
            if (tensor := getattr(self, name)) is not None and (
                held := getattr(layer, parameter)
            ).data_ptr() != tensor.data_ptr():
                held.data = tensor

    def derived(self, layer: torch.nn.Module) -> set[str]:
        """Those of its tensors that are not views of the layer's parameters."""
        storages = {parameter.untyped_storage().data_ptr() for parameter in layer.parameters()}
        return {name for name, each in self.tensors().items() if each.untyped_storage().data_ptr() not in storages}

    def lies_in(self, layer: torch.nn.Module) -> bool:
        """Whether each expert's tensors are, or will be, in the layer's parameters."""
        return self.derived(layer) <= {"input_scale", *self.replaces}

    def refill(self, other: "Matrix") -> None:
        """Takes new values at the same addresses, which CUDA graphs hold."""
        for name, tensor in self.tensors().items():
            tensor.copy_(getattr(other, name))
