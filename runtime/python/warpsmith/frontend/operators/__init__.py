"""What each ATen operator becomes. PyTorch's decompositions reduce all others to these."""

from warpsmith.frontend.operators import complex_pairs, elementwise, indexing, products, reductions, selection, shapes
from warpsmith.frontend.operators.registry import LOWERINGS, Call, lowering_of

__all__ = [
    "LOWERINGS",
    "Call",
    "complex_pairs",
    "elementwise",
    "indexing",
    "lowering_of",
    "products",
    "reductions",
    "selection",
    "shapes",
]
