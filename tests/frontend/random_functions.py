"""Draws PyTorch functions from a seed, as source text.

A value is exact while only correctly rounded operators have made it, and must then have eager's bits. Only exact values
are compared, rounded to integers or ranked, where the last bit can change everything.

    python -m pytest tests/frontend/test_random_functions.py --exhaustive
"""

import random
from dataclasses import dataclass

import torch
import torch.nn.functional as F  # noqa: N812

FLOATS = (torch.float32, torch.float32, torch.bfloat16, torch.float16)
INTEGERS = (torch.int32, torch.int64, torch.int8, torch.uint8)
#: No other size is a multiple of it, so it shows where the tokens are.
TOKENS = 11


@dataclass(frozen=True)
class Variable:
    name: str
    example: torch.Tensor
    #: None if it is exact. Else the least precise type that it has passed through.
    precision: torch.dtype | None = None

    def __str__(self):
        return self.name


class RandomFunction:
    def __init__(self, seed, steps):
        self.random = random.Random(seed)
        torch.manual_seed(seed)
        self.variables, self.arguments, self.lines = [], {}, []
        row = self.random.choice([(48,), (64,), (4, 8), (6, 20), (2, 3, 4), (5,), (256,)])
        self.argument((TOKENS, *row), self.random.choice(FLOATS))
        kinds = [self.arithmetic, self.unary, self.cast, self.view, self.slice, self.join, self.reduce, self.normalise]
        kinds += [self.arithmetic, self.choose, self.look_up, self.rank, self.assign, self.multiply, self.bits]
        while len(self.lines) < steps:
            self.random.choice(kinds)(self.random.choice(self.variables[-3:]))
        made = [each for each in self.variables if each.name not in self.arguments]
        self.results = list(dict.fromkeys([made[-1], *self.random.sample(made, min(2, len(made)))]))
        self.lines.append(f"return {', '.join(map(str, self.results))},")
        self.source = f"def function({', '.join(self.arguments)}):\n" + "".join(f"    {line}\n" for line in self.lines)
        scope = {"torch": torch, "F": F}
        exec(compile(self.source, f"<seed {seed}>", "exec"), scope)
        self.function = scope["function"]

    def make(self, tokens):
        return [make(tokens) for make in self.arguments.values()]

    def argument(self, shape, dtype, below=None):
        def make(tokens):
            sizes = [size // TOKENS * tokens if size % TOKENS == 0 else size for size in shape]
            if dtype.is_floating_point:
                return torch.randn(sizes).to(dtype)
            return torch.randint(0 if below else -6, below or 7, sizes).to(dtype)

        name = f"a{len(self.arguments)}"
        self.arguments[name] = make
        self.variables.insert(0, Variable(name, make(TOKENS)))
        return self.variables[0]

    def emit(self, expression, *operands, rounds=False, then=""):
        """Leaves out what eager refuses, and what is too large or too wild to compare."""
        name, scope = f"v{len(self.lines)}", {"torch": torch, "F": F} | {v.name: v.example for v in self.variables}
        line = f"{name} = {expression}" + (f"; {then.format(name)}" if then else "")
        try:
            exec(line, scope)
        except (RuntimeError, IndexError, TypeError):
            return
        example = scope[name]
        if not 0 < example.numel() <= 2048 * TOKENS or not (example.double().abs() < 1e3).all():
            return
        types = [each.precision for each in operands if each.precision]
        precision = max([*types, example.dtype], key=lambda t: torch.finfo(t).eps) if types or rounds else None
        self.variables.append(Variable(name, example, precision))
        self.lines.append(line)

    def static_dim(self, x):
        dims = [dim for dim, size in enumerate(x.example.shape) if size % TOKENS]
        return self.random.choice([*dims, *dims[-1:]]) if dims else None

    def partner(self, x, dtypes=FLOATS):
        """Something that broadcasts with it."""
        shape = x.example.shape
        alike = [v for v in self.variables if v.example.shape == shape and v.example.dtype in dtypes]
        if alike and self.random.random() < 0.5:
            return self.random.choice(alike)
        own = [self.random.choice([size, size, 1]) for size in shape][self.random.choice([0, 0, 1]) :]
        return self.argument(own or [1], self.random.choice(dtypes))

    def arithmetic(self, x):
        y, number = self.partner(x, FLOATS * 2 + INTEGERS), self.random.choice([0.5, 3, -1.25, 2])
        if x.precision or y.precision:
            self.emit(f"{x}.float().abs() {self.random.choice('+*')} {y}.abs()", x, y)
        else:
            forms = [f"{x} + {y}", f"{x} - {y}", f"{x} * {y}", f"{x} / ({y}.abs() + 1)", f"torch.maximum({x}, {y})"]
            self.emit(self.random.choice([*forms, f"{x} * {number}", f"{number} - {x}"]))

    def unary(self, x):
        exact = ["{}.abs()", "-{}", "{}.clamp(-1, 2)", "{}.relu()"] + ["{}.round()", "{}.floor()"] * (not x.precision)
        smooth = [
            "{}.tanh()",
            "{}.sigmoid()",
            "F.silu({})",
            "F.gelu({})",
            "({}.abs() + 1).log()",
            "({}.abs() + 1).rsqrt()",
        ]
        form = self.random.choice(exact + (smooth if x.example.is_floating_point() else []))
        self.emit(form.format(x), x, rounds=form in smooth)

    def cast(self, x):
        self.emit(f"{x}.to({self.random.choice(FLOATS if x.precision else (*FLOATS, *INTEGERS[:2], torch.bool))})", x)

    def view(self, x):
        rank, dim = x.example.ndim, self.static_dim(x)
        first, second = (self.random.randrange(max(rank, 1)) for _ in range(2))
        forms = [f"{x}.flatten({first})", f"{x}.transpose({first}, {second})", f"{x}.flatten(0, {second})"]
        if rank < 4:
            forms += [
                f"{x}.unsqueeze({first})",
                f"{x}.unflatten({dim}, (-1, 2))",
                f"{x}.repeat_interleave(2, {dim})",
            ] * (dim is not None)
        self.emit(self.random.choice(forms), x)

    def subscript(self, x):
        dim = self.static_dim(x)
        start = self.random.randrange(x.example.shape[dim])
        return ":, " * dim + self.random.choice([f"{start}", f"{start}:", f":{start + 1}", f"{start % 2}::2", "-1"])

    def slice(self, x):
        if (dim := self.static_dim(x)) is not None:
            forms = [f"{x}[{self.subscript(x)}]", f"{x}.chunk(2, {dim})[-1]", f"{x}.flip({dim})", f"{x}.roll(1, {dim})"]
            self.emit(self.random.choice(forms), x)

    def assign(self, x):
        if self.static_dim(x) is not None:
            self.emit(f"{x}.clone()", x, then=f"{{}}[{self.subscript(x)}] {self.random.choice(['=', '*='])} 2")

    def join(self, x):
        if (dim := self.static_dim(x)) is not None and x.example.ndim < 4:
            self.emit(f"torch.{self.random.choice(['cat', 'stack'])}([{x}, {x} * 2], {dim})", x)

    def reduce(self, x):
        dim, keep = self.random.choice([self.static_dim(x), -1, -1, 0]), self.random.random() < 0.6
        if dim is None or self.random.random() < 0.4:
            self.emit(f"{x}.{self.random.choice(['amax', 'amin'])}({dim or 0}, keepdim={keep})", x)
        elif x.example.is_floating_point():
            forms = [f"abs().sum({dim}, {keep})", f"abs().mean({dim}, {keep})", f"abs().logsumexp({dim}, {keep})"]
            self.emit(f"{x}.float().{self.random.choice(forms)}", x, rounds=True)
        else:
            self.emit(f"{x}.sum({dim}, {keep})")

    def normalise(self, x):
        if x.example.is_floating_point() and x.example.ndim and x.example.shape[-1] % TOKENS:
            forms = [f"{x}.tanh().softmax(-1)", f"F.rms_norm({x}, {x}.shape[-1:], eps=0.1)", f"{x}.abs().cumsum(-1)"]
            self.emit(self.random.choice(forms), x, rounds=True)

    def choose(self, x):
        y = self.partner(x, FLOATS + INTEGERS)
        if not x.precision and not y.precision:
            relation = f"{x} {self.random.choice(['<', '>=', '==', '!='])} {y}"
            self.emit(
                self.random.choice(
                    [relation, f"torch.where({relation}, {x}, {y})", f"torch.where({relation}, 0.5, {x})"]
                )
            )

    def bits(self, x):
        if x.example.dtype in INTEGERS:
            self.emit(f"{x} {self.random.choice(['& 5', '| 8', '^ 3', '>> 1', '<< 2', '// 3', '% 3'])}")

    def look_up(self, x):
        if (dim := self.static_dim(x)) is None:
            return
        shape, size = list(x.example.shape), x.example.shape[dim]
        kind = self.random.randrange(4)
        if kind == 0:
            self.emit(f"{x}.index_select({dim}, {self.argument([6], torch.int32, size)})", x)
        elif kind == 1 and not x.precision:
            table = self.argument([8, 4], self.random.choice(FLOATS))
            self.emit(f"{table}[{x}.long().clamp(-8, 7)]")
        else:
            index = self.argument([*shape[:dim], 3, *shape[dim + 1 :]], torch.int64, size)
            self.emit(f"{x}.gather({dim}, {index})" if kind == 2 else f"{x}.scatter({dim}, {index}, 1)", x)

    def rank(self, x):
        if (dim := self.static_dim(x)) is not None and not x.precision and x.example.shape[dim] <= 64:
            forms = [f"argmax({dim})", f"argmin({dim})", f"topk(2, {dim}).values", f"argsort(dim={dim}, stable=True)"]
            self.emit(f"{x}.{self.random.choice(forms)}")

    def multiply(self, x):
        if x.example.is_floating_point() and x.example.ndim and x.example.shape[-1] % TOKENS:
            weight = self.argument([self.random.choice([3, 16, 40]), x.example.shape[-1]], x.example.dtype)
            self.emit(f"F.linear({x}.abs(), {weight}.abs())", x, rounds=True)
