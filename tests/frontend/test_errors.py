"""Each function here is refused at its line that says `# here`."""

import inspect

import pytest
import warpsmith

torch = pytest.importorskip("torch")


def helper(x):
    return torch.lgamma(x)  # here


def lacking(x):
    return helper(x + 1) * 2


def branch(x):
    if x.sum() > 0:  # here
        return x
    return -x


def branch_on_a_number(x):
    peak = x.max().item()
    return x if peak > 1 else -x  # here


def conditional(x):
    return torch.cond(x.sum() > 0, torch.sin, torch.cos, [x])  # here


def number(x):
    return x * x.max().item()  # here


def masked(x):
    return x[x > 0]  # here


def noisy(x):
    return x + torch.rand_like(x)  # here


def double(x):
    return x.double().sum(-1).float()  # here


def shuffled_rows(x):
    return x.view(8, -1) + 1  # here


def mismatched(x):
    return x + x[:, :3]  # here


def too_many(x):
    return x.repeat(1, 1024).topk(5000).values  # here


def nothing(x):  # here
    return x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lacking, "aten.lgamma: this operator cannot be fused"),
        (branch, "Tensor.__bool__: control flow or a size depends on a tensor's values"),
        (branch_on_a_number, "Tensor.item: control flow"),
        (conditional, "cond: control flow"),
        (number, "control flow or a size depends"),
        (masked, "aten.index: control flow or a size depends"),
        (noisy, "aten.rand_like: this operator cannot be fused"),
        (double, "kernels have no torch.float64"),
        (shuffled_rows, "aten.view: it splits a dynamic dimension"),
        (mismatched, "torch.export failed"),
        (too_many, "aten.topk: 'fuse.topk' op"),
        (nothing, "computes no tensor"),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_the_error_names_the_users_line(function, message):
    lines, first = inspect.getsourcelines(helper if function is lacking else function)
    (line,) = (first + index for index, text in enumerate(lines) if text.endswith("# here\n"))
    with pytest.raises(warpsmith.CompileError) as caught:
        warpsmith.fuse(function, torch.randn(4, 8), dynamic_shapes=[{0: torch.export.Dim.AUTO}])
    assert str(caught.value).startswith(f"{__file__}:{line}:")
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("arguments", "shapes", "message"),
    [
        ((), None, "examples of its arguments"),
        ((torch.ones(2),), [None, None], "one item for each of the 1 arguments"),
        ((torch.ones(2),), {"y": None}, "names 'y', but the arguments are x"),
    ],
)
def test_wrong_use(arguments, shapes, message):
    with pytest.raises(warpsmith.ArgumentError, match=message):
        warpsmith.fuse(lacking, *arguments, dynamic_shapes=shapes)
