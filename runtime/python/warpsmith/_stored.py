"""Reads one module of a checkpoint, whichever tool wrote it, as rows along k with scales that multiply."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from warpsmith._errors import ArgumentError
from warpsmith._int4 import from_awq, from_gptq, zero_points_of_compressed_tensors

_CODES = (".weight_packed", ".qweight", ".weight", "_blocks", "")
_SCALES = (".weight_scale_inv", ".weight_scale", ".scale", ".scales", "_scales", "_scale_inv", "_weight_scale")


@dataclass
class StoredMatrix:
    name: str
    codes: Any
    scale: Any = None
    zero: Any = None
    bias: Any = None
    global_scale: Any = None
    input_scale: Any = None


class Module:
    """A module's tensors, or one expert's of those that hold them all."""

    def __init__(self, tensors: Mapping[str, Any], name: str, expert: int | None = None) -> None:
        self._tensors, self._name, self._expert = tensors, name, expert

    @staticmethod
    def exists(tensors: Mapping[str, Any], name: str) -> bool:
        return any(name + suffix in tensors for suffix in _CODES)

    def read(self, matrix: Mapping[str, Any], weights: Mapping[str, Any]) -> StoredMatrix:
        """`matrix` is from a plan's `$weights`, and `weights` is the kernel's `b`."""
        stored = StoredMatrix(self._name, self._need(_CODES), bias=self._find((".bias", "_bias")))
        if "block" in weights:
            stored.scale = self._need(_SCALES)
        elif self._find(_SCALES) is not None:
            raise ArgumentError(f"{self._name} has scales, but by the plan it is not quantised")
        if weights["type"] == "u4":
            self._unpack_int4(stored, matrix["packing"], weights)
        elif self._name + "_blocks" in self._tensors:
            stored.codes = stored.codes.flatten(-2)
        elif self._expert is not None and self._is_transposed(stored.codes, matrix, weights):
            stored.codes = stored.codes.mT
            if stored.scale is not None and stored.scale.ndim == 2:
                stored.scale = stored.scale.mT
        if matrix.get("reciprocal"):
            stored.global_scale = 1 / self._need((".weight_global_scale",)).float()
            divisor = self._find((".input_global_scale",))
            stored.input_scale = None if divisor is None else 1 / divisor.float()
            return stored
        if weights.get("scale") == "ue4m3":
            stored.global_scale = self._need((".weight_scale_2", "_weight_scale_2")).float()
        stored.input_scale = self._find((".input_scale", "_input_scale"))
        return stored

    def _unpack_int4(self, stored: StoredMatrix, packing: str, weights: Mapping[str, Any]) -> None:
        if packing == "awq":
            stored.codes, stored.scale, stored.zero = from_awq(stored.codes, self._need((".qzeros",)), stored.scale)
        elif packing != "int32":
            stored.codes, stored.scale, stored.zero = from_gptq(
                stored.codes, self._need((".qzeros",)), stored.scale, self._find((".g_idx",)), checkpoint_format=packing
            )
        elif weights.get("zero_point"):
            stored.zero = zero_points_of_compressed_tensors(self._need((".weight_zero_point",)), len(stored.codes))
        if stored.zero is not None and not weights.get("zero_point"):
            if (stored.zero != 8).any():
                raise ArgumentError(f"{self._name} has zero points other than 8, but by the plan it is symmetric")
            stored.zero = None

    @staticmethod
    def _is_transposed(codes: Any, matrix: Mapping[str, Any], weights: Mapping[str, Any]) -> bool:
        """Tools save the experts of one family either way. Only a square needs the family's word."""
        length = matrix["k"][0] // (2 if weights["type"] == "e2m1" else 1)
        return bool(matrix.get("transposed") if codes.shape[0] == codes.shape[-1] else codes.shape[-1] != length)

    def _find(self, suffixes: Sequence[str]) -> Any:
        for suffix in suffixes:
            if (tensor := self._tensors.get(self._name + suffix)) is not None:
                return tensor if self._expert is None or tensor.numel() == 1 else tensor[self._expert]
        return None

    def _need(self, suffixes: Sequence[str]) -> Any:
        if (tensor := self._find(suffixes)) is None:
            raise ArgumentError(f"the checkpoint has no {self._name}{suffixes[0]}, which the plan needs")
        return tensor
