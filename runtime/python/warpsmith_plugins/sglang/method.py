"""What our methods for linears and for experts have in common."""

from collections.abc import Sequence
from typing import Any

import torch

from warpsmith_plugins.matrix import Matrix

_STALE = "warpsmith has converted some weights, and an update would not reach its copies; restart without it"


class StandIn:
    """Replaces one layer's quantisation method. Models read the settings of that one, so they show through."""

    def __init__(self, layer: Any) -> None:
        self._stock = layer.quant_method
        #: By the name of a parameter, its memory that our kernels read.
        self._memory: dict[str, torch.Tensor] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_stock"), name)

    def process_weights_after_loading(self, layer: Any) -> None:
        """Our kernels read the checkpoint's layout. But in an update, some models give a parameter new memory."""
        for name, memory in self._memory.items():
            if (parameter := getattr(layer, name)).data_ptr() != memory.data_ptr():
                parameter.data = memory.copy_(parameter.data)

    def restore_weights_before_loading(self, layer: Any) -> None:
        """Nothing was repacked."""

    def _take_over(self, layer: Any, matrices: Sequence[Matrix]) -> None:
        # SGLang writes new weights into the parameters, and refuses to where it finds this attribute.
        if any(matrix.derived(layer) for matrix in matrices):
            layer._derived_weight_cache_error = _STALE
        for matrix in matrices:
            matrix.move_into(layer)
        # A matrix that holds the parameter itself follows it.
        if not any(isinstance(matrix.codes, torch.nn.Parameter) for matrix in matrices):
            self._memory = {name: parameter.data for name, parameter in layer.named_parameters(recurse=False)}
        # The stock method may be a module, and torch lets nothing else replace one.
        if isinstance(self._stock, torch.nn.Module):
            del layer.quant_method
        layer.quant_method = self
