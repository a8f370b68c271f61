"""Turns a checkpoint's tensors into the arguments of one rank's planned kernels. It needs torch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from warpsmith._errors import ArgumentError
from warpsmith._share import TYPES, Span, cut
from warpsmith._stored import Module, StoredMatrix

__all__ = ["RankArguments", "rank_arguments"]

Json = Mapping[str, Any]


class RankArguments(dict[str, torch.Tensor]):
    """A kernel's arguments by name. `quantizer` has those of the kernel that quantises a GEMM's input."""

    def __init__(self) -> None:
        super().__init__()
        self.quantizer: dict[str, torch.Tensor] = {}


def rank_arguments(
    plan: Json, tensors: Mapping[str, torch.Tensor], kernel: str, layer: int | None = None, rank: int = 0
) -> RankArguments:
    """The weights of `kernel` in `layer`: sliced for `rank`, stacked, and with scales as the kernel takes them.

    `plan` is what `warpsmith compile --model --plan` prints, and `tensors` has the checkpoint's own names.
    """
    loader = _Loader(plan, tensors, kernel, layer, rank)
    return loader.layer_arguments() if loader.entry["op"] == "moe_layer" else loader.gemm_arguments()


class _Shares:
    """Of one matrix: for each expert, or the one dense matrix, the share of each part."""

    def __init__(self, experts: Sequence[Sequence[StoredMatrix]], *, is_grouped: bool) -> None:
        self._experts, self._is_grouped = experts, is_grouped

    def stack(self, field: str) -> torch.Tensor:
        for part in (part for parts in self._experts for part in parts):
            if getattr(part, field) is None:
                raise ArgumentError(f"the checkpoint has no {field} for {part.name}, which the plan needs")
        stacked = torch.stack([torch.cat([getattr(part, field) for part in parts]) for parts in self._experts])
        return stacked if self._is_grouped else stacked[0]

    def operands(self, name: str, weights: Json) -> dict[str, torch.Tensor]:
        codes = self.stack("codes")
        found = {name: codes.view(torch.float8_e4m3fn) if weights["type"] == "e4m3" else codes}
        if "block" in weights:
            found[f"{name}_scale"] = self.stack("scale")
        if weights.get("zero_point"):
            found[f"{name}_zero"] = self.stack("zero")
        return found

    def global_scales(self, part: int) -> torch.Tensor:
        return torch.cat([parts[part].global_scale.reshape(1) for parts in self._experts])

    def common_global_scales(self) -> torch.Tensor:
        for first, *others in self._experts:
            for other in others:
                if not torch.equal(first.global_scale.flatten(), other.global_scale.flatten()):
                    raise ArgumentError(
                        f"{first.name} and {other.name} have different global scales, and a GEMM has one"
                    )
        return self.global_scales(0)

    def input_scale(self) -> torch.Tensor:
        """The parts and the experts read the same activations, so the largest of theirs."""
        for part in (part for parts in self._experts for part in parts):
            if part.input_scale is None:
                raise ArgumentError(f"the checkpoint has no input scale for {part.name}, which the plan needs")
        return torch.cat([part.input_scale.float().flatten() for parts in self._experts for part in parts]).max()[None]


class _Loader:
    def __init__(self, plan: Json, tensors: Mapping[str, Any], kernel: str, layer: int | None, rank: int) -> None:
        if "$weights" not in plan:
            raise ArgumentError("the plan has no $weights; make it with `warpsmith compile --model --plan`")
        described = plan["$weights"]["kernels"]
        entries = {entry["name"]: entry for entry in plan["kernels"] if entry["name"] in described}
        if kernel not in entries:
            raise ArgumentError(f"the plan has no weights for {kernel}; it has them for {', '.join(entries)}")
        self.entry, self._weights = entries[kernel], described[kernel]
        if layer not in (self._weights["layers"] or [None]):
            raise ArgumentError(f"{kernel} is for the layers {self._weights['layers']}, and not for {layer}")
        self._tp, self._ep = plan["$weights"]["tp"], plan["$weights"]["ep"]
        if not 0 <= rank < max(self._tp, self._ep):
            raise ArgumentError(f"there is no rank {rank} with --tp {self._tp} --ep {self._ep}")
        self._tensors, self._layer, self._rank = tensors, layer, rank
        activations = self.entry["a"]
        self._has_static_scale = activations.get("block", [1])[0] > 1
        self._has_global_scale = activations.get("scale") == "ue4m3"

    def gemm_arguments(self) -> RankArguments:
        shares, weights = self._shares("b"), self.entry["b"]
        arguments = RankArguments()
        arguments.update(shares.operands("b", weights))
        if self.entry.get("epilogue", {}).get("bias"):
            arguments["bias"] = shares.stack("bias").to(TYPES[self.entry["out"]])
        if weights.get("scale") == "ue4m3":
            arguments["group_alpha"] = shares.common_global_scales()
        if self._has_global_scale:
            arguments.quantizer["global_scale"] = shares.input_scale()
            arguments["group_alpha"] *= arguments.quantizer["global_scale"]
        if self._has_static_scale:
            arguments.quantizer["input_scale"] = shares.input_scale()
            arguments["a_scale"] = arguments.quantizer["input_scale"][None]
        return arguments

    def layer_arguments(self) -> RankArguments:
        arguments, weights = RankArguments(), self.entry["b"]
        for name in "gate_up", "down":
            shares = self._shares(name)
            arguments.update(shares.operands(name, weights))
            if self.entry.get("expert_bias"):
                arguments[f"{name}_bias"] = shares.stack("bias").to(TYPES[self.entry["dtype"]])
            if weights.get("scale") == "ue4m3":
                arguments[f"{name}_alpha"] = shares.global_scales(0)
                if len(self._weights["matrices"][name]["parts"]) > 1:
                    arguments["up_alpha"] = shares.global_scales(1)
            if self._has_static_scale or self._has_global_scale:
                arguments[f"{name}_input_scale"] = shares.input_scale()
        matrix = self._weights["matrices"]["down"]
        if "local_experts" in self.entry:
            own = self._own_experts(matrix)
            places = [own.index(expert) if expert in own else -1 for expert in range(matrix["experts"])]
            arguments["expert_map"] = torch.tensor(places, dtype=torch.int32, device=arguments["down"].device)
        for argument, modules in self._weights.get("tensors", {}).items():
            names = self._names(matrix, modules)
            if (found := next((each for each in names if each in self._tensors), None)) is None:
                raise ArgumentError(f"the checkpoint has no {names[0]}, which the plan needs")
            tensor = self._tensors[found]
            arguments[argument] = tensor.float() if tensor.is_floating_point() else tensor.int()
        return arguments

    def _own_experts(self, matrix: Json) -> range:
        count = matrix["experts"] // self._ep
        first = self._rank // max(self._tp // self._ep, 1) * count
        return range(first, first + count)

    def _names(self, matrix: Json, modules: Sequence[str], expert: int | None = None) -> list[str]:
        names = (prefix + module for prefix in matrix["prefixes"] for module in modules)
        return [name.format(layer=self._layer, expert=expert) for name in names]

    def _first_item(self, matrix: Json, extent: Sequence[int]) -> int:
        """Neighbouring ranks share an expert, or hold the same key and value head."""
        _, size, ways = extent
        return size * (self._rank % ways if "experts" in matrix else self._rank % self._tp * ways // self._tp)

    def _shares(self, argument: str) -> _Shares:
        matrix = self._weights["matrices"][argument]
        experts = self._own_experts(matrix) if "experts" in matrix else [None]
        parts = range(len(matrix["parts"]))
        shares = [[self._share(matrix, part, expert) for part in parts] for expert in experts]
        return _Shares(shares, is_grouped="experts" in matrix)

    def _share(self, matrix: Json, index: int, expert: int | None) -> StoredMatrix:
        parts, weights = matrix["parts"], self.entry["b"]
        part = parts[index]
        own, fused = self._names(matrix, part["modules"], expert), self._names(matrix, matrix["fused"])
        name = next((name for name in own + fused if Module.exists(self._tensors, name)), None)
        if name is None:
            raise ArgumentError(f"the checkpoint has no weights for {own[0]}")
        stored = Module(self._tensors, name, None if name in own else expert).read(matrix, weights)
        if name in own:
            first, whole = part["first"], sum(each["rows"][0] for each in parts if each["modules"] == part["modules"])
        else:
            first, whole = (sum(each["rows"][0] for each in some) for some in (parts[:index], parts))
            for field in "scale", "global_scale":
                # A fused module may have one for each of its parts.
                if (scale := getattr(stored, field)) is not None and scale.shape == (len(parts),):
                    setattr(stored, field, scale[index])
        rows = Span(first + self._first_item(matrix, part["rows"]), part["rows"][1], whole)
        k = Span(self._first_item(matrix, matrix["k"]), matrix["k"][1], matrix["k"][0])
        return cut(stored, rows, k, matrix["block"], weights)
