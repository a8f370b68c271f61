"""Reading and editing a graph of Dynamo's, whose nodes are Python-level calls with an `example_value`."""

import operator
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any, Protocol

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq


class Fusion(Protocol):
    def rewrite(self, graph: Graph) -> None: ...


def value(node: Node) -> Any:
    return node.meta.get("example_value")


def is_call(node: Any, *targets: Any) -> bool:
    """A method's target is its name."""
    return isinstance(node, Node) and node.op in ("call_function", "call_method") and node.target in targets


def calls(graph: Graph, *targets: Any) -> list[Node]:
    return [node for node in graph.nodes if is_call(node, *targets)]


def _is_view(node: Node) -> bool:
    """Whether it has all its operand's elements, in their order."""
    if not is_call(node, "view", "view_as", "reshape", "flatten", "to", "contiguous", operator.getitem):
        return False
    before, after = value(node.args[0]), value(node)
    if not isinstance(before, torch.Tensor) or not isinstance(after, torch.Tensor) or before.dtype != after.dtype:
        return False
    if is_call(node, operator.getitem) and len(node.all_input_nodes) > 1:
        return False
    return bool(statically_known_true(before.numel() == after.numel()))


def views_up(node: Node) -> list[Node]:
    """From a node through views to the one that computes its elements."""
    return [node, *views_up(node.args[0])] if _is_view(node) else [node]


def source(node: Node) -> Node:
    return views_up(node)[-1]


def has_shape_of(left: Node, right: Node) -> bool:
    return bool(statically_known_true(sym_eq(tuple(value(left).shape), tuple(value(right).shape))))


def result(node: Node, index: int) -> Node | None:
    return next((user for user in node.users if is_call(user, operator.getitem) and user.args[1] == index), None)


def only_feed(nodes: Iterable[Node], *readers: Node) -> bool:
    """Whether nothing else reads or overwrites what these nodes hold."""
    inside = set(nodes)
    users = {user for node in inside for user in node.users} - inside - set(readers)
    return all(is_call(user, "size", torch.ops.aten.sym_size.int) for user in users)


def insert(before: Node, target: Any, *arguments: Any) -> Any:
    """Adds a call of a function or method. Returns its node, or a node for each of its results."""
    graph, examples = before.graph, torch.fx.map_arg(arguments, value)
    is_method = isinstance(target, str)
    with examples[0].fake_mode if isinstance(examples[0], torch.Tensor) else nullcontext():
        example = (getattr(torch.Tensor, target) if is_method else target)(*examples)
    with graph.inserting_before(before):
        # vLLM compiles equal pieces once. An input called getitem_7 would renumber its piece's nodes, and set it apart.
        node = graph.create_node("call_method" if is_method else "call_function", target, arguments, name="fused")
    node.meta["example_value"] = example
    if not isinstance(example, tuple):
        return node
    return [insert(before, operator.getitem, node, index) for index in range(len(example))]


def rows(before: Node, node: Node) -> Node:
    return node if value(node).ndim == 2 else insert(before, "flatten", node, 0, -2)


def shaped_like(before: Node, node: Node, example: Node) -> Node:
    return node if has_shape_of(node, example) else insert(before, "view_as", node, example)


def erase(nodes: Iterable[Node | None]) -> None:
    """Those of them that nothing uses any more."""
    doomed = {node for node in nodes if node is not None}
    while unused := [node for node in doomed if not node.users]:
        for node in unused:
            node.graph.erase_node(node)
        doomed.difference_update(unused)


def replace_results(node: Node, results: Iterable[Node]) -> None:
    """Of a call that gives a tuple."""
    by_index, old = list(results), list(node.users)
    for user in old:
        user.replace_all_uses_with(by_index[user.args[1]])
    erase([node, *old])
