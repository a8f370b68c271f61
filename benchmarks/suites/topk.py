from __future__ import annotations

import functools
from typing import Any

import numpy as np

from benchmarks.suite import Arguments, Case, Comparison, Suite, Workload
from benchmarks.tensors import cold_copies, empty, random, sample_rows
from tests.kernels.selection_oracle import assert_filtered, top_k

CHECKED_ROWS = 4
VOCABULARY = 151936
FILTERS: dict[str, dict[str, float]] = {"k50_p90": {"top_k": 50, "top_p": 0.9}, "p90": {"top_p": 0.9}}


def torch_topk(scores: Any, indices: Any) -> Any:
    return scores.topk(indices.shape[1], sorted=False)


def check_topk(tensors: Arguments) -> None:
    for got, scores in zip(*(sample_rows(tensors[name], CHECKED_ROWS) for name in ("indices", "scores")), strict=True):
        np.testing.assert_array_equal(got, top_k(scores, len(got), by_index=True)[1])
    assert (tensors["indices"] < tensors["scores"].shape[1]).all()


def prepare_topk(k: int, width: int, tokens: int) -> Workload:
    copies = cold_copies(scores=random(tokens, width, dtype="float32"), indices=empty(tokens, k, dtype="int32"))
    return Workload(copies, ("indices",), check_topk, {"torch": torch_topk})


def torch_filter(logits: Any, out: Any, top_p: Any, top_k: Any = None) -> Any:
    import torch

    ranked, order = logits.sort(descending=True)
    if top_k is not None:
        ranked.masked_fill_(torch.arange(ranked.shape[1], device=ranked.device) >= top_k[:, None], -torch.inf)
    shares = ranked.softmax(1)
    return out.scatter_(1, order, ranked.masked_fill_(shares.cumsum(1) - shares >= top_p[:, None], -torch.inf))


def check_filter(settings: dict[str, float], tensors: Arguments) -> None:
    assert not tensors["out"].isnan().any()
    for out, logits in zip(*(sample_rows(tensors[name], CHECKED_ROWS) for name in ("out", "logits")), strict=True):
        assert_filtered(out, logits, **settings)


def prepare_filter(settings: dict[str, float], spread: float, tokens: int) -> Workload:
    tensors = {
        name: empty(tokens, dtype="int32" if name == "top_k" else "float32").fill_(x) for name, x in settings.items()
    }
    logits = spread * random(tokens, VOCABULARY, dtype="float32")
    copies = cold_copies(logits=logits, out=empty(tokens, VOCABULARY, dtype="float32"), **tensors)
    return Workload(copies, ("out",), functools.partial(check_filter, settings), {"torch": torch_filter})


def topk_case(group: str, k: int, width: int, tokens: int) -> Case:
    spec = {"op": "indexer_topk", "top_k": k} | ({} if group == "topk_dynamic" else {"width": width})
    return Case(f"{group}/k{k}_n{width}_t{tokens}", spec, functools.partial(prepare_topk, k, width, tokens))


SUITE = Suite(
    "Long top-k and sampling",
    "`indexer_topk` finds the K largest of N f32 scores in each of T rows, in any order. In `topk_dynamic` N is given "
    "at launch. `sampling_filter` masks 151,936 f32 logits a row, drawn with a deviation of 6; for `flat` it is 1, and "
    "top-p then keeps most of the vocabulary.",
    [
        *(topk_case(g, 2048, n, t) for g in ("topk", "topk_dynamic") for n in (16384, 131072) for t in (1, 64)),
        *(topk_case("topk", k, n, t) for k, n in ((512, 65536), (4096, 1 << 20)) for t in (1, 64)),
        *(
            Case(
                f"filter/{name}{shape}_t{t}",
                {"op": "sampling_filter", "vocabulary": VOCABULARY},
                functools.partial(prepare_filter, FILTERS[name], spread, t),
            )
            for name, shape, spread in (("k50_p90", "", 6), ("p90", "", 6), ("p90", "_flat", 1))
            for t in (1, 64)
        ),
    ],
    [
        Comparison("Top-2048", r"topk/k2048_.*", ["torch", "flashinfer"]),
        Comparison("Top-k at other sizes", r"topk_dynamic/.*|topk/k(512|4096)_.*", ["torch", "flashinfer"]),
        Comparison("Sampling filter", r"filter/.*", ["torch"]),
    ],
)
