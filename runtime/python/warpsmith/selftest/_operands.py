"""Random inputs for a GEMM or a MoE layer, and the values that a GEMM's codes and scales stand for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

import warpsmith
from warpsmith._arrays import empty_beside

Tensors = dict[str, Any]

FLOATS = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
BYTES = {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2, "ue4m3": torch.float8_e4m3fn}
#: Exponent and mantissa bits.
NARROW = {"e3m2": (3, 2), "e2m3": (2, 3), "e2m1": (2, 1)}
#: Bytes of scales from about 2^-6 to 2^-2, with which no layer overflows.
SCALE_BYTES = {"ue8m0": (121, 125), "ue4m3": (0x10, 0x28)}
#: vLLM and DeepGEMM start each contiguous group at a multiple of this.
GROUP_ALIGNMENT = 128


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def _bytes(shape: Sequence[int], low: int, high: int) -> Any:
    return torch.randint(low, high, tuple(shape), dtype=torch.uint8)


def _random(argument: warpsmith.Argument, shape: Sequence[int], spec: dict[str, Any]) -> Any:
    name, dtype = argument.name, argument.dtype
    if dtype in FLOATS:
        values = torch.empty(shape, dtype=FLOATS[dtype])
        return values.uniform_(0.02, 0.1) if name.endswith("_scale") else values.normal_()
    if dtype in SCALE_BYTES:
        return _bytes(shape, *SCALE_BYTES[dtype])
    if dtype in BYTES:
        # Without the exponent's top bit, no code is NaN or above 2.
        return _bytes(shape, 0, 256).bitwise_and_(0xBF).view(BYTES[dtype])
    if name.endswith("_scale"):
        scale = spec["a" if name in ("a_scale", "x_scale") else "b"]["scale"]
        return _bytes([*shape[:-1], 4 * shape[-1]], *SCALE_BYTES[scale]).view(torch.int32)
    if name.endswith("_zero"):
        return _bytes(shape, 0, 16)
    if dtype in ("i32", "i64"):
        return _indices(name, shape, spec).to(torch.int32 if dtype == "i32" else torch.int64)
    # A row of FP6 may need padding to reach TMA's 16-byte stride.
    return _bytes([*shape[:-1], 16 * ceil_div(shape[-1], 16)], 0, 256)[..., : shape[-1]]


def _indices(name: str, shape: Sequence[int], spec: dict[str, Any]) -> Any:
    experts = (spec.get("route") or spec.get("routed") or {}).get("experts")
    if name in ("ids", "expert_table"):
        return torch.rand(shape[0], experts).topk(shape[1]).indices
    if name == "expert_map":
        every = torch.arange(shape[0])
        return every.where(every < spec["local_experts"], -1)
    return torch.zeros(shape)


class Problem:
    """A call with about so many tokens, which are spread evenly over the groups."""

    def __init__(self, kernel: warpsmith.Kernel, tokens: int, device: str) -> None:
        self.spec = spec = kernel.spec or {}
        self.layout = "masked" if "masked" in spec else spec.get("layout", "dense")
        #: The first so many have rows.
        self.groups = min(tokens, spec["masked"]["experts"] if "masked" in spec else spec.get("groups", 1))
        self.rows = ceil_div(tokens, self.groups)
        aligned = GROUP_ALIGNMENT * ceil_div(self.rows, GROUP_ALIGNMENT)
        self._pitch = aligned if self.layout == "contiguous" else self.rows
        size = self.rows if self.layout == "masked" else self._pitch * self.groups
        _, shapes = kernel._absent_call(device, dict.fromkeys(kernel._size_names(), size))
        self.arguments: Tensors = {}
        self.outputs = [each.name for each in kernel.arguments if each.role == "output" and not each.optional]
        for each in kernel.arguments:
            if each.name in self.outputs:
                self.arguments[each.name] = empty_beside(torch.empty(0), tuple(shapes[each.name]), each.dtype)
            elif each.name in shapes:
                self.arguments[each.name] = _random(each, shapes[each.name], spec)
        if "out" in self.outputs:
            self.arguments["out"].fill_(torch.nan)
        self._describe_groups()

    def _describe_groups(self) -> None:
        if self.layout == "dense":
            return
        self.arguments["expected_m"] = self.rows
        if self.layout == "masked":
            self.arguments["counts"][: self.groups] = self.rows
        elif self.layout == "offsets":
            offsets = self.arguments["offsets"]
            offsets.copy_(self.rows * torch.arange(len(offsets)).clamp(max=self.groups))
        else:
            row = torch.arange(self._pitch * self.groups)
            self.arguments["group_ids"].copy_((row // self._pitch).where(row % self._pitch < self.rows, -1))

    def rows_of(self, tensor: Any, group: int) -> Any:
        """One group's part of a tensor that has a row for each of `a`."""
        return tensor[group] if self.layout == "masked" else tensor[group * self._pitch :][: self.rows]

    def weights_of(self, tensor: Any, group: int) -> Any:
        return tensor if self.layout == "dense" else tensor[group]

    def operand(self, side: str, group: int) -> "Operand":
        form, codes, k = self.spec[side], self.arguments[side], self.spec["k"]
        part_of = self.rows_of if side == "a" else self.weights_of
        elements = _elements(part_of(codes, group), form["type"])
        if "scale" not in form:
            return Operand(form, part_of(codes, group), elements, None)
        height, width = form["block"]
        rows, columns = codes.shape[-2], ceil_div(k, width)
        row = torch.arange(rows)
        if side == "b" and self.spec.get("stacked_scales") == "separate":
            scale_row = row // (rows // 2) * ceil_div(rows // 2, height) + row % (rows // 2) // height
        else:
            scale_row = row // height

        def for_each_row(stored: Any) -> Any:
            if codes.ndim == 3:
                return stored[group][scale_row]
            return part_of(stored[scale_row], group)

        if form["type"] == "u4":
            zeros = self.arguments.get("b_zero")
            elements -= 8 if zeros is None else for_each_row(zeros).repeat_interleave(min(width, k), 1)[:, :k]
        scales = self.arguments[f"{side}_scale"]
        if form["scale_layout"] == "packed_i32":
            scales = scales.view(torch.uint8)[..., :columns]
        elif form["scale_layout"] == "swizzled_128x4":
            scales = scales.view(*codes.shape[:-2], -1)[..., swizzled_offsets(int(scale_row[-1]) + 1, columns)]
        return Operand(form, part_of(codes, group), elements, for_each_row(scales))


@dataclass
class Operand:
    """One group's rows of `a` or `b`."""

    form: dict[str, Any]
    codes: Any
    #: In f32, without the scales.
    elements: Any
    #: As stored, but with a row for each row of the elements.
    scales: Any

    def scales_for_each(self, width: int) -> Any:
        """`width` divides the block's, or the block is the whole row."""
        first = torch.arange(0, self.elements.shape[1], width)
        return self.scales[:, first // self.form["block"][1]]

    def values(self) -> Any:
        if self.scales is None:
            return self.elements
        scales = self.scales_for_each(1)
        if self.form["scale"] == "ue8m0":
            return self.elements * torch.exp2(scales.float() - 127)
        return self.elements * (scales.view(BYTES["ue4m3"]) if self.form["scale"] == "ue4m3" else scales).float()


def swizzled_offsets(rows: int, columns: int) -> Any:
    """Where the 128x4 layout keeps each scale."""
    row, column = torch.arange(rows)[:, None], torch.arange(columns)
    block = row // 128 * ceil_div(columns, 4) + column // 4
    return 512 * block + 16 * (row % 32) + 4 * (row % 128 // 32) + column % 4


def _elements(codes: Any, name: str) -> Any:
    if name in FLOATS or name in BYTES:
        return codes.float()
    bits = 4 if name == "u4" else 1 + sum(NARROW[name])
    # Three bytes hold a whole number of either width, and so does one of 4-bit elements.
    count = 3 if bits == 6 else 1
    words = (codes.int().unflatten(1, (-1, count)) << 8 * torch.arange(count, dtype=torch.int32)).sum(2, keepdim=True)
    fields = (words >> torch.arange(0, 8 * count, bits) & (1 << bits) - 1).flatten(1)
    if name == "u4":
        return fields.float()
    exponent_bits, mantissa_bits = NARROW[name]
    code = torch.arange(1 << bits - 1)
    exponent, fraction = code >> mantissa_bits, code % (1 << mantissa_bits) / (1 << mantissa_bits)
    sizes = (fraction + (exponent > 0)) * 2.0 ** (exponent.clamp(min=1) + 1 - (1 << exponent_bits - 1))
    return torch.cat([sizes, -sizes])[fields]
