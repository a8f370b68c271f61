"""With WARPSMITH_ALLREDUCE, the sum over tensor-parallel ranks and the norm after it are one kernel."""

import warnings
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
import warpsmith
from torch import Tensor
from torch.fx import Graph
from vllm.distributed import get_tp_group
from warpsmith._arrays import spec_type
from warpsmith._torch import define_op
from warpsmith.distributed import Group

from warpsmith_plugins import ops
from warpsmith_plugins.store import Store, UnservedError, kernels
from warpsmith_plugins.takeover import Prepared, Takeover
from warpsmith_plugins.vllm.fusions import graph as edit
from warpsmith_plugins.vllm.fusions.norm import AddNorm

_TRIAL_ROWS = (1, 300)
#: By kernel.
_groups: dict[str, Group] = {}


def _allreduce_rmsnorm(x: Tensor, residual: Tensor, weight: Tensor, eps: float, kernel: str) -> tuple[Tensor, Tensor]:
    out, residual_out = ops.empty_norm(x)
    arguments = {"x": ops.aligned(x), "residual": ops.aligned(residual), "weight": weight, "eps": eps}
    _groups[kernel].launch(*_groups[kernel].kernels, **arguments, out=out, residual_out=residual_out)
    return out, residual_out


allreduce_rmsnorm = define_op(
    "allreduce_rmsnorm",
    "(Tensor x, Tensor residual, Tensor weight, float eps, str kernel) -> (Tensor, Tensor)",
    _allreduce_rmsnorm,
    ops.empty_norm,
)


def _on_all_ranks(fault: str) -> None:
    """The ranks must all take it, or none."""
    faults = [""] * get_tp_group().world_size
    dist.all_gather_object(faults, fault, get_tp_group().cpu_group)
    if any(faults):
        raise UnservedError(next(filter(None, faults)))


def _trial_fault(kernel: str, rows: int, hidden: int, dtype: torch.dtype) -> str:
    """Small integers, whose sum is exact in any order."""
    group = _groups[kernel]
    pattern = (torch.arange(rows * hidden, device=group.device).view(rows, hidden) % 3).to(dtype)
    _, total = _allreduce_rmsnorm(pattern + group.rank % 2, pattern, pattern[0], 1e-6, kernel)
    try:
        group.check()
    except warpsmith.GroupError as error:
        return f"its trial call failed: {error}"
    is_right = torch.equal(total, pattern * (group.world + 1) + group.world // 2)
    return "" if is_right else f"its trial call on {rows} rows gave a wrong sum"


def _connect(config: Any, store: Store) -> Prepared:
    ranks, model = get_tp_group(), config.model_config
    max_tokens = config.scheduler_config.max_num_batched_tokens
    if config.parallel_config.use_ubatching:
        raise UnservedError("its calls would overlap among micro-batches")
    keys = {"hidden": model.get_hidden_size(), "dtype": spec_type(model.dtype)}
    kernel = fault = ""
    try:
        # A group looks for the plain norm if its ranks cannot map each other's memory.
        store.get({"op": "add_rmsnorm", **keys})
        kernel = store.get({"op": "allreduce_rmsnorm", **keys, "world": ranks.world_size})
    except UnservedError as reason:
        fault = str(reason)
    if store.device.type == "meta":
        return Prepared(kernel, fault or "one launch")
    _on_all_ranks(fault)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        group = Group([kernels[kernel]], ranks.device_group, max_tokens=max_tokens, device=store.device)
    if group.transport == "fallback" and store.device.type == "cuda":
        raise UnservedError(str(said[-1].message).partition(", so ")[0].removeprefix("warpsmith: "))
    _groups[kernel] = group
    for rows in _TRIAL_ROWS:
        _on_all_ranks(_trial_fault(kernel, min(rows, max_tokens), model.get_hidden_size(), model.dtype))
    return Prepared(kernel, f"one launch, by the {group.transport} transport", check=lambda: None)


class AllReduceNorm:
    def __init__(self, takeover: Takeover, config: Any) -> None:
        self._hidden, self._dtype = config.model_config.get_hidden_size(), config.model_config.dtype
        is_wanted = takeover.settings.all_reduce and get_tp_group().world_size > 1
        self._prepared = takeover.take("(all-reduce + RMSNorm)", partial(_connect, config)) if is_wanted else None

    def rewrite(self, graph: Graph) -> None:
        if self._prepared is None:
            return
        for found in AddNorm.find(graph, self._hidden, self._dtype):
            if (addend := found.produced_by(torch.ops.vllm.all_reduce)) is None:
                continue
            views = edit.views_up(addend)
            total = views[-1]
            if total.kwargs == {"group_name": get_tp_group().unique_name} and edit.only_feed(
                views, found.norm, found.total
            ):
                found.addends = [total.args[0], *(each for each in found.addends if each is not addend)]
                found.finish(*found.call(allreduce_rmsnorm, self._prepared.kernel))
                edit.erase(views)
