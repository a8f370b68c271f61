"""Residual add and RMSNorm, with the next linear's quantising where that alone reads the result.

Ours starts while the GEMM before it drains. But Inductor fuses its own with the elementwise ops around it, so a norm
that follows one of those is taken only if that saves the quantising's launch.
"""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph, Node
from warpsmith._arrays import spec_type

from warpsmith_plugins import ops
from warpsmith_plugins.linear import Linear
from warpsmith_plugins.matrix import describe
from warpsmith_plugins.takeover import Prepared, Takeover
from warpsmith_plugins.vllm.fusions import graph as edit


@dataclass
class AddNorm:
    """One in the graph: vLLM's fused op, or as models of its transformers backend have it, a sum and then a norm."""

    norm: Node
    addends: list[Node]
    out: Node | None
    total: Node | None

    @classmethod
    def find(cls, graph: Graph, hidden: int, dtype: torch.dtype) -> Iterator["AddNorm"]:
        fused, plain = torch.ops.vllm_ir.fused_add_rms_norm, torch.ops.vllm_ir.rms_norm.default
        for norm in edit.calls(graph, fused.default, fused.maybe_inplace, plain):
            total = norm.args[0]
            if norm.target is not plain:
                found = cls(norm, list(norm.args[:2]), edit.result(norm, 0), edit.result(norm, 1))
            elif edit.is_call(total, operator.add) and min(total.users) is norm:
                found = cls(norm, list(total.args), norm, total)
            else:
                continue
            if found._fits(hidden, dtype):
                yield found

    def _fits(self, hidden: int, dtype: torch.dtype) -> bool:
        weight, eps, variance_size = self.norm.args[-3:]
        tensors = [*self.addends, weight]
        if (
            variance_size is not None
            or not isinstance(eps, float)
            or not all(isinstance(each, Node) for each in tensors)
        ):
            return False
        examples = [edit.value(each) for each in tensors]
        is_whole = all(isinstance(each, torch.Tensor) and each.shape[-1:] == (hidden,) for each in examples)
        return is_whole and all(each.dtype == dtype for each in examples) and edit.has_shape_of(*self.addends)

    def produced_by(self, *targets: Any) -> Node | None:
        """The addend that one of these ops has computed."""
        return next((each for each in self.addends if edit.is_call(edit.source(each), *targets)), None)

    def call(self, op: Any, *others: Any) -> list[Node]:
        """Adds an op of (x, residual, weight, eps, others...) whose last result is the sum, and uses that."""
        rows = [edit.rows(self.norm, each) for each in self.addends]
        *results, total = edit.insert(self.norm, op, *rows, *self.norm.args[-3:-1], *others)
        self._replace(self.total, total)
        return list(results)

    def finish(self, out: Node) -> None:
        self._replace(self.out, out)
        edit.erase([self.norm, self.out, self.total])

    def _replace(self, old: Node | None, rows: Node) -> None:
        if old is not None:
            old.replace_all_uses_with(edit.shaped_like(self.norm, rows, self.addends[-1]))


class Norm:
    def __init__(self, takeover: Takeover, linears: list[Linear], config: Any) -> None:
        self._hidden, self._dtype = config.model_config.get_hidden_size(), config.model_config.dtype
        self._vllm_fuses_all_reduce = config.compilation_config.pass_config.fuse_allreduce_rms

        def prepare(description: str, **keys: Any) -> str | None:
            spec = {"op": "add_rmsnorm", "hidden": self._hidden, "dtype": spec_type(self._dtype), **keys}
            prepared = takeover.take("(add + RMSNorm)", lambda store: Prepared(store.get(spec), description))
            return prepared.kernel if prepared else None

        self._plain = prepare("one launch")
        quantizers = {each.quantizer.kernel: each.quantizer for each in linears if each.spec["k"] == self._hidden}
        #: By the kernel whose work they take over.
        self._quantizing = {
            kernel: prepare(f"one launch, with quantising to {describe(each.format)}", quantize=each.format)
            for kernel, each in quantizers.items()
            if kernel
        }

    def rewrite(self, graph: Graph) -> None:
        all_reduce = torch.ops.vllm.all_reduce
        for found in AddNorm.find(graph, self._hidden, self._dtype):
            if (self._vllm_fuses_all_reduce and found.produced_by(all_reduce)) or self._fuse_quantize(found):
                continue
            if self._plain and found.produced_by(ops.gemm, torch.ops.vllm.moe_forward, all_reduce):
                found.finish(*found.call(ops.add_rmsnorm, self._plain))

    def _fuse_quantize(self, found: AddNorm) -> bool:
        readers = [
            each for each in edit.calls(found.norm.graph, ops.quantize) if edit.source(each.args[0]) is found.out
        ]
        if len(readers) != 1:
            return False
        (quantize,) = readers
        x, input_scale, kernel = quantize.args
        views = edit.views_up(x)
        if not (self._quantizing.get(kernel) and edit.only_feed(views, quantize)):
            return False
        q, scale = found.call(ops.add_rmsnorm_quantize, input_scale, self._quantizing[kernel])
        edit.replace_results(quantize, (q, scale))
        edit.erase(views[:-1])
        # Whatever is left asks only for its shape.
        found.finish(q)
        return True
