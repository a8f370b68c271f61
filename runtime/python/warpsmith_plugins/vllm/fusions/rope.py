"""The norms of q and k, RoPE and the write to the paged cache are one kernel, in the place of vLLM's write."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node
from vllm.model_executor.layers.attention.attention import Attention, get_attention_context
from vllm.model_executor.layers.layernorm import RMSNorm
from vllm.model_executor.layers.rotary_embedding import RotaryEmbedding
from vllm.utils.torch_utils import LayerNameType, _resolve_layer_name, direct_register_custom_op
from warpsmith._arrays import spec_type

from warpsmith_plugins.cache import Spec
from warpsmith_plugins.store import Store, UnservedError, kernels
from warpsmith_plugins.takeover import Prepared, Takeover
from warpsmith_plugins.vllm.fusions import graph as edit

#: How each backend's cache is k and v of [blocks, block size, heads, head size].
_CACHES: dict[str, Callable[[Tensor], Any]] = {
    "FlashAttentionImpl": lambda cache: cache.transpose(1, 2).chunk(2, -1),
    "CPUAttentionBackendImpl": lambda cache: (
        cache.view(*cache.shape[:2], 2 * cache.shape[2], -1).transpose(1, 2).chunk(2, 1)
    ),
}


def _empty(qkv: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    spec: Any = kernels[rest[-2]].spec
    q, k = (qkv.new_empty((qkv.shape[0], spec[heads], spec["head_dim"])) for heads in ("heads", "kv_heads"))
    return q, k


def _rope_and_cache(
    qkv: Tensor,
    positions: Tensor,
    cos_sin: Tensor,
    q_weight: Tensor | None,
    k_weight: Tensor | None,
    eps: float | None,
    kernel: str,
    layer_name: LayerNameType,
) -> tuple[Tensor, Tensor]:
    q, k = _empty(qkv, kernel, layer_name)
    _, layer, cache, slots = get_attention_context(_resolve_layer_name(layer_name))
    if slots is None:
        # vLLM is measuring memory, and has no cache yet.
        slots, caches = positions[:0], [k.new_empty((1, 1, *k.shape[1:])) for _ in range(2)]
    else:
        caches = _CACHES[type(layer.impl).__name__](cache)
    norms = (
        {}
        if q_weight is None or k_weight is None
        else {"q_weight": q_weight.data, "k_weight": k_weight.data, "eps": eps}
    )
    written = {"q": q, "k": k, "k_cache": caches[0], "v_cache": caches[1]}
    kernels[kernel](qkv=qkv, positions=positions, cos_sin=cos_sin, slots=slots[: len(qkv)], **norms, **written)
    return q, k


direct_register_custom_op("warpsmith_rope_and_cache", _rope_and_cache, fake_impl=_empty)


def _spec(heads: int, kv_heads: int, head_dim: int, dtype: torch.dtype, cos_sin: Tensor, **keys: Any) -> Spec:
    sizes = {"heads": heads, "kv_heads": kv_heads, "head_dim": head_dim, "rotary_dim": cos_sin.shape[-1]}
    types = {"dtype": spec_type(dtype), "cache_dtype": spec_type(dtype), "cos_sin_dtype": spec_type(cos_sin.dtype)}
    return {"op": "rope_and_cache", **sizes, **types, **keys}


def _style(is_neox: bool) -> str:
    return "neox" if is_neox else "interleaved"


def _obstacle(attention: Any, dtype: torch.dtype) -> str | None:
    if type(attention.impl).__name__ not in _CACHES:
        return f"we do not know the cache of {type(attention.impl).__name__}"
    if attention.kv_cache_torch_dtype != dtype:
        return f"the cache is {attention.kv_cache_dtype}"
    if attention.attn_type != "decoder" or attention.head_size_v != attention.head_size:
        return "it is not a decoder's attention with equal heads"
    return None


def _has_norms(block: Any, attention: Any) -> bool:
    """Raises if the block does more between its projection and attention than the kernel can."""
    others = dict(block.named_children()).keys() - {"qkv_proj", "o_proj", "rotary_emb", "attn"}
    norms = [getattr(block, name, None) for name in ("q_norm", "k_norm")]
    has_norms = all(type(norm) is RMSNorm and norm.hidden_size == attention.head_size for norm in norms)  # type: ignore[union-attr]
    if unknown := others - ({"q_norm", "k_norm"} if has_norms else set()):
        raise UnservedError(f"the block has its own {', '.join(sorted(unknown))}")
    if type(block.rotary_emb).forward_native is not RotaryEmbedding.forward_native:
        raise UnservedError(f"it is {type(block.rotary_emb).__name__}")
    if (
        block.qkv_proj.output_size_per_partition
        != (attention.num_heads + 2 * attention.num_kv_heads) * attention.head_size
    ):
        raise UnservedError("its projection has more than q, k and v")
    return has_norms


def _prepare(block: Any, obstacle: str | None, dtype: torch.dtype, store: Store) -> Prepared:
    if obstacle:
        raise UnservedError(obstacle)
    rotary, attention = block.rotary_emb, block.attn
    has_norms = _has_norms(block, attention)
    sizes = (attention.num_heads, attention.num_kv_heads, attention.head_size)
    spec = _spec(*sizes, dtype, rotary.cos_sin_cache, style=_style(rotary.is_neox_style), qk_norm=has_norms)
    return Prepared(store.get(spec), f"one launch with {'the norms of q and k and ' * has_norms}the cache write")


@dataclass
class _Path:
    """How q or k comes from the packed row to RoPE, or v to attention."""

    nodes: list[Node]
    norm: Node | None

    @classmethod
    def to(cls, node: Node) -> "_Path":
        nodes = edit.views_up(node)
        norm = nodes[-1] if edit.is_call(nodes[-1], torch.ops.vllm_ir.rms_norm.default) else None
        return cls(nodes + edit.views_up(norm.args[0]) if norm else nodes, norm)

    @property
    def whole(self) -> Any:
        """The call that it starts from one of the results of."""
        return self.nodes[-1].args[0] if edit.is_call(self.nodes[-1], operator.getitem) else None

    def is_part(self, whole: Node, index: int) -> bool:
        return self.whole is whole and self.nodes[-1].args[1] == index


def _parameter(node: Node) -> Node:
    """In place of its `.data`, which would have to pass through the compiled piece before."""
    return node.args[0] if edit.is_call(node, torch._C._autograd._get_data_attr) else node


def _norm_arguments(q: Node | None, k: Node | None, head: tuple[int], dtype: torch.dtype) -> tuple[Any, ...] | None:
    """The weights and eps. None if the kernel has no such norms."""
    if q is None or k is None:
        return (None, None, None) if q is k else None
    weights = [edit.value(norm.args[1]) if norm.args[1] else None for norm in (q, k)]
    fits = all(each is not None and each.shape == head and each.dtype == dtype for each in weights)
    if not fits or not q.args[2:] == k.args[2:] == (q.args[2], None):
        return None
    return _parameter(q.args[1]), _parameter(k.args[1]), q.args[2]


class RopeAndCache:
    def __init__(self, takeover: Takeover, modules: dict[str, Any], config: Any) -> None:
        dtype, self._store, self._kernels = config.model_config.dtype, takeover.store, set[str]()
        self._context, self._dtype = config.compilation_config.static_forward_context, dtype
        obstacle = self._obstacle()
        for name, block in modules.items():
            attention = getattr(block, "attn", None)
            if isinstance(attention, Attention) and hasattr(getattr(block, "rotary_emb", None), "cos_sin_cache"):
                prepared = takeover.take(f"{name} (RoPE)", partial(_prepare, block, obstacle, dtype))
                self._kernels |= {prepared.kernel} if prepared else set()
        splitting = config.compilation_config.splitting_ops
        if splitting and "vllm::unified_kv_cache_update" in splitting:
            splitting.append("vllm::warpsmith_rope_and_cache")

    def _obstacle(self) -> str | None:
        """The graph does not tell which layer a write belongs to, so all must fit, those of a draft model too."""
        layers = (layer for layer in self._context.values() if isinstance(layer, Attention))
        return next(filter(None, (_obstacle(layer, self._dtype) for layer in layers)), None)

    def rewrite(self, graph: Graph) -> None:
        if self._obstacle():
            return
        for write in edit.calls(graph, torch.ops.vllm.unified_kv_cache_update):
            for attend in list(write.users):
                if edit.is_call(attend, torch.ops.vllm.unified_attention_with_output):
                    self._fuse(write, attend)

    def _fuse(self, write: Node, attend: Node) -> None:
        rotated_q, rotated_k, v = (_Path.to(each) for each in attend.args[:3])
        rope = rotated_q.whole
        if not edit.is_call(rope, torch.ops.vllm_ir.rotary_embedding.default) or write.args[:2] != attend.args[1:3]:
            return
        positions, q, k, head_dim, cos_sin, is_neox = rope.args
        q, k, split = _Path.to(q), _Path.to(k), v.whole
        if not edit.is_call(split, "split") or rotated_q.norm or rotated_k.norm or v.norm:
            return
        parts = ((rotated_q, rope, 0), (rotated_k, rope, 1), (q, split, 0), (k, split, 1), (v, split, 2))
        matched = [split, rope, *(node for path, _, _ in parts for node in path.nodes)]
        if not all(path.is_part(whole, index) for path, whole, index in parts) or not edit.only_feed(
            matched, write, attend
        ):
            return

        qkv, dtype = split.args[0], edit.value(split.args[0]).dtype
        heads, kv_heads = (edit.value(each).shape[1] for each in attend.args[:2])
        # vLLM rounds a table in f32 to the model's type on every call.
        cos_sin = cos_sin.args[0] if edit.is_call(cos_sin, "to") else cos_sin
        norms = _norm_arguments(q.norm, k.norm, (head_dim,), dtype)
        keys = {"style": _style(is_neox), "qk_norm": q.norm is not None}
        kernel = self._store.key(_spec(heads, kv_heads, head_dim, dtype, edit.value(cos_sin), **keys))
        is_packed = edit.value(qkv).shape[1:] == ((heads + 2 * kv_heads) * head_dim,)
        is_plain = edit.value(positions).ndim == 1 and edit.value(positions).dtype == torch.int64
        if norms is None or kernel not in self._kernels or not is_packed or not is_plain:
            return
        fused = torch.ops.vllm.warpsmith_rope_and_cache.default
        new_q, new_k = edit.insert(write, fused, qkv, positions, cos_sin, *norms, kernel, write.args[2])
        attend.args = (new_q, new_k, *attend.args[2:])
        attend.update_kwarg("kv_cache_dummy_dep", None)
        edit.erase([write, *matched])
