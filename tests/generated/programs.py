"""Writes random `fuse` programs: odd widths, every element type, and ops in orders that no recipe has."""

import json
import math
from dataclasses import dataclass, replace

WIDTHS = (1, 2, 3, 5, 8, 12, 17, 24, 31, 32, 33, 48, 64, 72, 96, 100, 128, 160, 200, 256, 384, 515, 1000, 1024, 2880)
FLOATS = ("f32", "bf16", "f16")
NARROW = ("f8E4M3FN", "f8E5M2", "f8E8M0FNU", "f4E2M1FN", "f6E3M2FN", "f6E2M3FN")
INTEGERS = ("i32", "i64", "i8")
UNARY = (
    "arith.negf",
    "math.absf",
    "math.floor",
    "math.ceil",
    "math.roundeven",
    "math.exp",
    "math.exp2",
    "math.tanh",
    "math.erf",
)
OF_POSITIVES = ("math.sqrt", "math.rsqrt", "math.log", "math.log2", "math.log1p")
BINARY = ("addf", "subf", "mulf", "divf", "maximumf", "minimumf", "maxnumf", "minnumf")
INTEGER_BINARY = ("addi", "subi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui")
BY_CONSTANT = ("divsi", "divui", "remsi", "remui", "shli", "shrsi", "shrui")


@dataclass(frozen=True)
class Value:
    """`shape` follows the dynamic dimensions, which `rows` names."""

    name: str
    shape: tuple
    element: str
    rows: tuple

    @property
    def type(self):
        return "tensor<" + "x".join((*"?" * len(self.rows), *map(str, self.shape), self.element)) + ">"

    @property
    def port(self):
        return f"{self.type} {{dims = {json.dumps(self.rows)}}}"


class Program:
    def __init__(self, random, rows):
        self.random, self.rows, self.inputs, self.lines = random, rows, [], []
        self.latest = self.input((random.choice(WIDTHS),))
        self.values = [self.latest]

    def emit(self, text, shape, element="f32"):
        """`{out}` stands for the result's type."""
        value = Value(f"%v{len(self.lines)}", tuple(shape), element, self.rows)
        self.lines.append(f"{value.name} = " + text.replace("{out}", value.type))
        return value

    def cast(self, op, x, shape, element=None, details=""):
        return self.emit(
            f"{op} {x.name}{details} : {x.type} {'to' if op.startswith('arith') else '->'} {{out}}",
            shape,
            element or x.element,
        )

    def apply(self, op, *operands, flags="", element=None):
        last = operands[-1]
        return self.emit(
            f"{op} {', '.join(x.name for x in operands)} {flags}: {last.type}", last.shape, element or last.element
        )

    def convert(self, x, element):
        if x.element == element:
            return x
        if x.element in INTEGERS:
            return self.cast(self.random.choice(("arith.sitofp", "arith.uitofp")), x, x.shape, element)
        return self.cast("fuse.convert", x, x.shape, element)

    def declare(self, type_):
        self.inputs.append(f"%in{len(self.inputs)}: {type_}")
        return f"%in{len(self.inputs) - 1}"

    def storable(self, shape, elements):
        whole_bytes = bool(shape) and shape[-1] % 4 == 0
        return self.random.choice([e for e in elements if whole_bytes or not e.startswith(("f4", "f6"))])

    def input(self, shape):
        value = Value("", tuple(shape), self.storable(shape, FLOATS * 5 + NARROW + INTEGERS), self.rows)
        return self.convert(replace(value, name=self.declare(value.port)), "f32")

    def constant(self, number, like, element=None):
        element = element or like.element
        scalar = self.emit(f"arith.constant {number} : {element}", ())
        return self.emit(f"fuse.broadcast {scalar.name} : {element} -> {{out}}", like.shape, element)

    def spread(self, x, shape, dims):
        return self.cast("fuse.broadcast", x, shape, details=f" dims {list(dims)}")

    def partner(self, x):
        """Something of the same shape: an earlier value, a new input, a weight, a scalar, a constant or an index."""
        earlier = [v for v in self.values if v.shape == x.shape and v != x]
        kind = self.random.choice(
            ["earlier"] * 3 * bool(earlier) + ["input", "scalar", "constant"] + ["weight", "iota"] * bool(x.shape)
        )
        if kind == "earlier":
            return self.random.choice(earlier)
        if kind == "input":
            return self.input(x.shape)
        if kind == "constant":
            return self.constant(self.random.choice((0.0, -0.0, 1.0, -2.5, 0.1, 3.0)), x)
        if kind == "scalar":
            return self.emit(f"fuse.broadcast {self.declare('f32')} : f32 -> {{out}}", x.shape)
        if kind == "iota":
            return self.convert(
                self.emit(
                    f"fuse.iota {self.random.randrange(len(self.rows) + len(x.shape))} : {{out}}", x.shape, "i32"
                ),
                "f32",
            )
        dim, element = self.random.randrange(len(x.shape)), self.random.choice(FLOATS)
        weight = f"tensor<{x.shape[dim]}x{element}>"
        rows = self.emit(
            f"fuse.broadcast {self.declare(weight)} dims [{dim + len(self.rows)}] : {weight} -> {{out}}",
            x.shape,
            element,
        )
        return self.convert(rows, "f32")

    def flags(self):
        return self.random.choice(("", "", "fastmath<afn> ", "fastmath<contract> "))

    def unary(self, x):
        op = self.random.choice(UNARY + OF_POSITIVES)
        x = self.convert(x, self.random.choice(("f32",) * 6 + FLOATS))
        return self.convert(
            self.apply(op, self.apply("math.absf", x) if op in OF_POSITIVES else x, flags=self.flags()), "f32"
        )

    def binary(self, x):
        element = self.random.choice(("f32",) * 6 + FLOATS)
        op = self.random.choice([f"arith.{name}" for name in BINARY] + ["math.copysign", "math.fma"])
        operands = [x] + [self.partner(x) for _ in range(2 if op == "math.fma" else 1)]
        self.random.shuffle(operands)
        return self.convert(self.apply(op, *(self.convert(v, element) for v in operands), flags=self.flags()), "f32")

    def choose(self, mask, x, other):
        return self.emit(
            f"arith.select {mask.name}, {x.name}, {other.name} : {mask.type}, {x.type}", x.shape, x.element
        )

    def compare(self, x):
        predicate = self.random.choice(("olt", "oge", "ugt", "ule", "one", "oeq", "uno"))
        return self.apply(f"arith.cmpf {predicate},", x, self.partner(x), element="i1")

    def select(self, x):
        return self.choose(self.compare(x), x, self.partner(x))

    def round_trip(self, x):
        return self.convert(self.convert(x, self.random.choice(FLOATS + NARROW)), "f32")

    def integers(self, x):
        clamped = self.apply(
            "arith.minnumf", self.apply("arith.maxnumf", x, self.constant(-99.0, x)), self.constant(99.0, x)
        )
        whole = self.cast("arith.fptosi", clamped, x.shape, self.random.choice((*INTEGERS, "i16")))
        op = self.random.choice(INTEGER_BINARY + BY_CONSTANT)
        whole = self.apply(f"arith.{op}", whole, self.constant(self.random.randint(1, 7), whole))
        return self.cast("arith.sitofp", whole, x.shape, "f32")

    def reduce(self, x):
        dim = self.random.randrange(len(x.shape))
        combiner = self.random.choice(("add", "max", "min"))
        total = self.cast(
            f"fuse.reduce {combiner}", x, x.shape[:dim] + x.shape[dim + 1 :], details=f" dim {dim + len(self.rows)}"
        )
        if self.random.random() < 0.3:
            return total
        self.values.append(total)
        again = self.spread(
            total, x.shape, (d for d in range(len(x.shape) + len(self.rows)) if d != dim + len(self.rows))
        )
        return self.apply(self.random.choice(("arith.subf", "arith.mulf")), x, again)

    def reshape(self, x):
        count = math.prod(x.shape)
        inner = self.random.choice([d for d in range(1, count + 1) if count % d == 0])
        return self.cast("fuse.reshape", x, (count,) if len(x.shape) > 1 else (count // inner, inner))

    def resize(self, x):
        dim = self.random.randrange(len(x.shape))
        size = self.random.randint(1, x.shape[dim] * 3 // 2 + 1)
        shape = (*x.shape[:dim], size, *x.shape[dim + 1 :])
        if size > x.shape[dim]:
            return self.cast("fuse.pad", x, shape, details=f" dim {dim + len(self.rows)}")
        return self.cast(
            "fuse.slice",
            x,
            shape,
            details=f" dim {dim + len(self.rows)} from {self.random.randint(0, x.shape[dim] - size)}",
        )

    def rank(self, x):
        k = self.random.randint(1, min(x.shape[-1], 10))
        keys = self.convert(x, self.random.choice(FLOATS))
        if self.random.random() < 0.25:
            mask = self.emit(f"fuse.topk_mask {k} of {keys.name} : {keys.type}", x.shape, "i1")
            return self.choose(mask, x, self.constant(0.0, x))
        where = f" where {self.compare(x).name}" if self.random.random() < 0.3 else ""
        best = self.cast("fuse.topk", keys, (*x.shape[:-1], k), details=where)
        indices = Value(best.name + "_at", best.shape, "i32", self.rows)
        self.lines[-1] = self.lines[-1].replace(" = ", f", {indices.name} = ", 1)
        self.values += [self.convert(best, "f32"), self.convert(indices, "f32")]
        source = self.partner(x)
        return self.emit(f"fuse.take {source.name}[{indices.name}] : {source.type} -> {{out}}", best.shape)

    def step(self, elementwise=False):
        x = self.latest if self.random.random() < 0.8 else self.random.choice(self.values)
        steps = [self.unary, self.binary, self.binary, self.select, self.round_trip, self.integers]
        if x.shape and not elementwise:
            steps += [self.reduce, self.reduce, self.reshape, self.reshape, self.resize] + [self.rank] * (
                x.shape[-1] <= 1024
            )
        self.latest = self.random.choice(steps)(x)
        self.values.append(self.latest)

    def reduce_rows(self):
        """Combines segments of the rows, or else the second of two dynamic dimensions."""
        x, combiner = self.latest, self.random.choice(("add", "add", "max", "min"))
        self.rows = ("T",)
        if len(x.rows) == 2:
            self.latest = self.cast(f"fuse.reduce {combiner}", x, x.shape, details=" dim 1")
        else:
            indptr = self.declare('tensor<?xi32> {dims = ["T+1"], sample = {low = 0, high = "N", sorted}}')
            self.latest = self.emit(
                f"fuse.segment_reduce {combiner} {x.name} by {indptr} : {x.type}, tensor<?xi32> -> {{out}}", x.shape
            )
        self.values = [self.latest]

    def text(self, name):
        chosen = [self.latest, *self.random.sample(self.values, self.random.randint(0, min(2, len(self.values))))]
        results = [self.convert(x, self.storable(x.shape, ("f32",) * 8 + FLOATS * 2 + NARROW)) for x in chosen]
        outputs = ", ".join(f"out{i}: {x.port}" for i, x in enumerate(results))
        last = f"fuse.return {', '.join(x.name for x in results)} : {', '.join(x.type for x in results)}"
        body = "".join(f"  {line}\n" for line in (*self.lines, last))
        return f"fuse.kernel @{name}({', '.join(self.inputs)}) -> ({outputs}) {{\n{body}}}\n"


def random_program(random, name):
    program = Program(random, random.choice((("T",), ("T",), ("T", "H"))))
    for _ in range(random.randint(1, 9)):
        program.step()
    return program.text(name)


def random_segment_program(random, name):
    program = Program(random, random.choice((("N",), ("T", "N"))))
    for _ in range(random.randint(0, 3)):
        program.step(elementwise=True)
    program.reduce_rows()
    for _ in range(random.randint(0, 2)):
        program.step(elementwise=True)
    return program.text(name)
