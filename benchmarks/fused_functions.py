"""The PyTorch functions of the suite `fusions`, at the sizes of Qwen3-8B."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

HEADS, KV_HEADS, HEAD_DIM, HIDDEN, VOCABULARY, POSITIONS = 32, 8, 128, 4096, 151936, 40960
SLOTS = 65536


def rms(x: Any, weight: Any) -> Any:
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * weight


def rope_and_cache(
    qkv: Any, positions: Any, slots: Any, q_weight: Any, k_weight: Any, cos_sin: Any, k_cache: Any, v_cache: Any
) -> Any:
    q, k, v = qkv.view(qkv.shape[0], -1, HEAD_DIM).split([HEADS, KV_HEADS, KV_HEADS], 1)
    cos, sin = cos_sin[positions][:, None].chunk(2, -1)

    def rotate(x: Any) -> Any:
        left, right = x.float().chunk(2, -1)
        return torch.cat([left * cos - right * sin, right * cos + left * sin], -1).to(x.dtype)

    k_cache[slots], v_cache[slots] = rotate(rms(k, k_weight)), v
    return rotate(rms(q, q_weight))


def embed_and_norm(ids: Any, table: Any, weight: Any) -> Any:
    rows = torch.nn.functional.embedding(ids, table)
    return rows, rms(rows, weight)


def int8_per_token(x: Any) -> Any:
    scale = x.float().abs().amax(-1, keepdim=True) / 127
    return (x / scale).round().to(torch.int8), scale


def token_log_probability(logits: Any, ids: Any) -> Any:
    return logits.log_softmax(-1).gather(1, ids[:, None]), logits.argmax(-1)


def nucleus(logits: Any) -> Any:
    best, ids = logits.topk(200)
    shares = best.softmax(-1)
    return torch.where(shares.cumsum(-1) - shares < 0.9, best, -torch.inf), ids


@dataclass(frozen=True)
class Argument:
    #: Of one token's row, or of the whole tensor if it is `shared` among tokens.
    shape: tuple[int, ...]
    dtype: Any = torch.bfloat16
    shared: bool = False
    #: For indices, which are distinct: how many rows they choose from.
    below: int = 0


@dataclass(frozen=True)
class Function:
    call: Callable[..., Any]
    arguments: dict[str, Argument]
    #: The bytes that a token reads from shared tensors, and writes to them.
    shared_bytes: tuple[int, int] = (0, 0)
    written: tuple[str, ...] = ()

    def examples(self, tokens: int, device: str) -> dict[str, Any]:
        def draw(each: Argument) -> Any:
            if each.below:
                return torch.randperm(each.below, device=device)[:tokens]
            return torch.randn(each.shape if each.shared else (tokens, *each.shape), dtype=each.dtype, device=device)

        return {name: draw(each) for name, each in self.arguments.items()}


def _indices(below: int) -> Argument:
    return Argument((), torch.int64, below=below)


_CACHE, _HEAD_WEIGHT = Argument((SLOTS, KV_HEADS, HEAD_DIM), shared=True), Argument((HEAD_DIM,), shared=True)
_LOGITS = Argument((VOCABULARY,), torch.float32)
_ALL = (
    Function(
        rope_and_cache,
        {
            "qkv": Argument(((HEADS + 2 * KV_HEADS) * HEAD_DIM,)),
            "positions": _indices(POSITIONS),
            "slots": _indices(SLOTS),
            "q_weight": _HEAD_WEIGHT,
            "k_weight": _HEAD_WEIGHT,
            "cos_sin": Argument((POSITIONS, HEAD_DIM), torch.float32, shared=True),
            "k_cache": _CACHE,
            "v_cache": _CACHE,
        },
        shared_bytes=(4 * HEAD_DIM, 2 * 2 * KV_HEADS * HEAD_DIM),
        written=("k_cache", "v_cache"),
    ),
    Function(
        embed_and_norm,
        {
            "ids": _indices(VOCABULARY),
            "table": Argument((VOCABULARY, HIDDEN), shared=True),
            "weight": Argument((HIDDEN,), shared=True),
        },
        shared_bytes=(2 * HIDDEN, 0),
    ),
    Function(int8_per_token, {"x": Argument((HIDDEN,))}),
    Function(token_log_probability, {"logits": _LOGITS, "ids": _indices(VOCABULARY)}),
    Function(nucleus, {"logits": _LOGITS}),
)
FUNCTIONS = {each.call.__name__: each for each in _ALL}
