"""Builds a `fuse` kernel from random steps: odd widths, every element type, and ops in orders that no recipe has."""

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
    "math.sin",
    "math.cos",
)
OF_POSITIVES = ("math.sqrt", "math.rsqrt", "math.log", "math.log2", "math.log1p")
BINARY = ("addf", "subf", "mulf", "divf", "maximumf", "minimumf", "maxnumf", "minnumf")
INTEGER_BINARY = ("addi", "subi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui")
FLOAT_TESTS = ("olt", "ole", "ogt", "oge", "one", "oeq", "ord", "ult", "ule", "ugt", "uge", "une", "ueq", "uno")
INTEGER_TESTS = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
BITS = {"f32": "i32", "bf16": "i16", "f16": "i16", "f8E4M3FN": "i8", "f8E5M2": "i8", "f8E8M0FNU": "i8"}
BY_CONSTANT = ("divsi", "divui", "remsi", "remui", "shli", "shrsi", "shrui")


@dataclass(frozen=True)
class Value:
    """`shape` follows `rows`, in which a name is a dynamic size."""

    name: str
    shape: tuple
    element: str
    rows: tuple

    @property
    def type(self):
        sizes = ("?" if isinstance(size, str) else str(size) for size in (*self.rows, *self.shape))
        return "tensor<" + "x".join((*sizes, self.element)) + ">"

    def port(self, *attributes):
        names = [size for size in self.rows if isinstance(size, str)]
        return f"{self.type} {{{', '.join((f'dims = {json.dumps(names)}', *attributes))}}}"


def attribute(value):
    """As MLIR spells it."""
    if not isinstance(value, dict):
        return json.dumps(value)
    return "{" + ", ".join(f"{key} = {attribute(x)}" for key, x in value.items()) + "}"


class Program:
    """`latest` and `values` are f32, and have the current `rows`."""

    def __init__(self, random, rows):
        self.random, self.rows, self.inputs, self.lines = random, rows, [], []
        self.latest, self.values, self.results, self.attributes = None, [], [], {}
        self.input_attributes, self.tensors, self.alias_share = (), [], 0.7
        self.auto_stages, self.sized_by_caller = False, []

    def restart(self, x):
        """Goes on from `x` alone."""
        self.rows, self.latest, self.values = x.rows, x, [x]

    def chance(self, share):
        return self.random.random() < share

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

    def argument(self, shape, element, *attributes, rows=None):
        value = Value("", tuple(shape), element, self.rows if rows is None else rows)
        self.tensors.append(replace(value, name=self.declare(value.port(*attributes, *self.input_attributes))))
        return self.tensors[-1]

    def indices(self, shape, low, high, *more, rows=None):
        sample = ", ".join((f"low = {low}", f"high = {json.dumps(high)}", *more))
        return self.argument(shape, "i32", f"sample = {{{sample}}}", rows=rows)

    def storage(self, shape, element):
        if element not in ("f8E8M0FNU", "f8E4M3FN") or len(shape) != 1 or not self.rows or self.chance(0.5):
            return ["any_strides"] * self.chance(0.1)
        return [f'storage = "{self.random.choice(("packed_i32", "swizzled_128x4"))}"']

    def input(self, shape):
        element = self.storable(shape, FLOATS * 5 + NARROW + INTEGERS)
        attributes = ["sample = {low = -100, high = 100}"] * (element in INTEGERS)
        # The first input tells the sizes.
        if self.latest:
            attributes += self.storage(shape, element) + ["default = 2"] * self.chance(0.15)
        return self.convert(self.argument(shape, element, *attributes), "f32")

    def constant(self, number, like, element=None):
        element = element or like.element
        scalar = self.emit(f"arith.constant {number} : {element}", ())
        return self.emit(f"fuse.broadcast {scalar.name} : {element} -> {{out}}", like.shape, element)

    def spread(self, x, shape, dims):
        return self.cast("fuse.broadcast", x, shape, details=f" dims {list(dims)}")

    def part(self, shape):
        """An input that has some of the dimensions, and repeats along the others."""
        sizes, first = (*self.rows, *shape), len(self.rows)
        dims = sorted(self.random.sample(range(len(sizes)), self.random.randint(1, len(sizes))))
        rows, columns = tuple(sizes[d] for d in dims if d < first), tuple(sizes[d] for d in dims if d >= first)
        element = self.storable(columns, FLOATS * 2 + NARROW)
        attributes = self.storage(columns, element) * bool(rows) + ["default = 2"] * self.chance(0.15)
        return self.convert(self.spread(self.argument(columns, element, *attributes, rows=rows), shape, dims), "f32")

    def partner(self, x):
        """Something of the same shape: an earlier value, a new input, a weight, a scalar, a constant or an index."""
        earlier = [v for v in self.values if v.shape == x.shape and v != x]
        kind = self.random.choice(
            ["earlier"] * 3 * bool(earlier)
            + ["input", "scalar", "constant"]
            + ["weight", "iota", "part"] * bool(x.shape)
        )
        if kind == "earlier":
            return self.random.choice(earlier)
        if kind == "input":
            return self.input(x.shape)
        if kind == "constant":
            return self.constant(self.random.choice((0.0, -0.0, 1.0, -2.5, 0.1, 3.0)), x)
        if kind == "scalar":
            element = self.random.choice(("f32", "f32", "i32", "i64"))
            name = self.declare(element + " {default = 3}" * self.chance(0.3))
            return self.convert(self.emit(f"fuse.broadcast {name} : {element} -> {{out}}", x.shape, element), "f32")
        if kind == "iota":
            return self.convert(
                self.emit(
                    f"fuse.iota {self.random.randrange(len(self.rows) + len(x.shape))} : {{out}}",
                    x.shape,
                    self.random.choice(("i32", "i64")),
                ),
                "f32",
            )
        if kind == "part":
            return self.part(x.shape)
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
        element = self.random.choice(("f32",) * 3 + FLOATS)
        operands = self.convert(x, element), self.convert(self.partner(x), element)
        mask = self.apply(f"arith.cmpf {self.random.choice(FLOAT_TESTS)},", *operands, element="i1")
        if self.chance(0.2):
            return self.apply(self.random.choice(("arith.andi", "arith.ori", "arith.xori")), mask, self.compare(x))
        return mask

    def select(self, x):
        element = self.any_float()
        sides = self.convert(x, element), self.convert(self.partner(x), element)
        return self.convert(self.choose(self.compare(x), *sides), "f32")

    def any_float(self):
        return self.random.choice(("f32",) * 9 + FLOATS * 2 + NARROW)

    def round_trip(self, x):
        return self.convert(self.convert(self.convert(x, self.random.choice(FLOATS + NARROW)), self.any_float()), "f32")

    def whole(self, x, element):
        clamped = self.apply(
            "arith.minnumf", self.apply("arith.maxnumf", x, self.constant(-99.0, x)), self.constant(99.0, x)
        )
        return self.cast("arith.fptosi", clamped, x.shape, element)

    def resize_integer(self, x, element):
        growth = int(element[1:]) - int(x.element[1:])
        op = "arith.trunci" if growth < 0 else self.random.choice(("arith.extsi", "arith.extui"))
        return self.cast(op, x, x.shape, element) if growth else x

    def integers(self, x):
        whole = self.whole(x, self.random.choice((*INTEGERS, "i16")))
        op = self.random.choice(INTEGER_BINARY + BY_CONSTANT + ("cmpi",) * 4)
        if op in BY_CONSTANT:
            other = self.constant(self.random.randint(1, 7), whole)
        else:
            other = self.whole(self.partner(x), whole.element)
        if op == "cmpi":
            whole = self.apply(f"arith.cmpi {self.random.choice(INTEGER_TESTS)},", whole, other, element="i1")
        else:
            whole = self.apply(f"arith.{op}", whole, other)
        whole = self.resize_integer(whole, self.random.choice(INTEGERS))
        return self.convert(self.convert(whole, self.random.choice(FLOATS)), "f32")

    def twiddle(self, x):
        x = self.convert(x, self.random.choice(tuple(BITS)))
        bits = self.cast("arith.bitcast", x, x.shape, BITS[x.element])
        op = self.random.choice(("andi", "ori", "xori", "addi"))
        bits = self.apply(f"arith.{op}", bits, self.constant(self.random.choice((1, 3, -2, -16)), bits))
        return self.convert(self.cast("arith.bitcast", bits, x.shape, x.element), "f32")

    def combinable(self, x):
        return self.whole(x, "i32") if self.chance(0.15) else x

    def reduce(self, x):
        dim = self.random.randrange(len(x.shape))
        combiner = self.random.choice(("add", "max", "min"))
        rest, details = x.shape[:dim] + x.shape[dim + 1 :], f" dim {dim + len(self.rows)}"
        total = self.convert(self.cast(f"fuse.reduce {combiner}", self.combinable(x), rest, details=details), "f32")
        if self.chance(0.3):
            return total
        self.values.append(total)
        again = self.spread(
            total, x.shape, (d for d in range(len(x.shape) + len(self.rows)) if d != dim + len(self.rows))
        )
        return self.apply(self.random.choice(("arith.subf", "arith.mulf")), x, again)

    def move(self, op, x, shape, details=""):
        """Elements move in any type."""
        return self.convert(self.cast(op, self.convert(x, self.any_float()), shape, details=details), "f32")

    def reshape(self, x):
        count, shape = math.prod(x.shape), ()
        for _ in range(self.random.choice((0, 0, 0, 1, 2) if len(x.shape) > 1 else (1, 1, 1, 2))):
            shape += (self.random.choice([d for d in range(1, count + 1) if count % d == 0]),)
            count //= shape[-1]
        return self.move("fuse.reshape", x, (*shape, count))

    def repeat(self, x):
        dim, first = self.random.randint(0, len(x.shape)), len(self.rows)
        shape = (*x.shape[:dim], self.random.choice((1, 2, 3, 4, 8)), *x.shape[dim:])
        return self.move(
            "fuse.broadcast", x, shape, f" dims {[d for d in range(first + len(shape)) if d != first + dim]}"
        )

    def resize(self, x):
        dim = self.random.randrange(len(x.shape))
        size = self.random.choice((self.random.randint(1, x.shape[dim] * 3 // 2 + 1), (x.shape[dim] + 1) // 2))
        shape, details = (*x.shape[:dim], size, *x.shape[dim + 1 :]), f" dim {dim + len(self.rows)}"
        if size > x.shape[dim]:
            return self.move("fuse.pad", x, shape, details)
        offset = self.random.choice((self.random.randint(0, x.shape[dim] - size), 0, x.shape[dim] - size))
        if self.chance(0.3):
            element = self.storable(x.shape, FLOATS + NARROW)
            attributes = self.storage(x.shape, element) + ["default = 2"] * self.chance(0.15)
            source = self.argument(x.shape, element, *attributes)
            return self.convert(self.cast("fuse.slice", source, shape, details=f"{details} from {offset}"), "f32")
        return self.move("fuse.slice", x, shape, f"{details} from {offset}")

    def concat(self, x):
        """With earlier values that fit, itself among them, and new inputs."""
        dim, element = self.random.randrange(len(x.shape)), self.any_float()

        def sized(shape, size):
            return (*shape[:dim], size, *shape[dim + 1 :])

        fitting = [v for v in self.values if len(v.shape) == len(x.shape) and sized(v.shape, 1) == sized(x.shape, 1)]
        parts = [x]
        for _ in range(self.random.choice((1, 1, 2))):
            size = self.random.choice((x.shape[dim], self.random.randint(1, x.shape[dim] + 4)))
            parts.append(self.random.choice([x, *fitting]) if self.chance(0.5) else self.input(sized(x.shape, size)))
        self.random.shuffle(parts)
        parts = [self.convert(part, element) for part in parts]
        names, types = ", ".join(part.name for part in parts), ", ".join(part.type for part in parts)
        text = f"fuse.concat {names} dim {dim + len(self.rows)} : {types} -> {{out}}"
        return self.convert(self.emit(text, sized(x.shape, sum(part.shape[dim] for part in parts)), element), "f32")

    def transpose(self, x):
        first, order = len(self.rows), self.random.sample(range(len(x.shape)), len(x.shape))
        dims = [*range(first), *(first + d for d in order)]
        return self.move("fuse.transpose", x, [x.shape[d] for d in order], f" dims {dims}")

    def stride(self, x):
        dim, step = self.random.randrange(len(x.shape)), self.random.choice((1, 2, 2, 3, 8))
        start = self.random.randrange(min(x.shape[dim], step + 2))
        shape = (*x.shape[:dim], len(range(start, x.shape[dim], step)), *x.shape[dim + 1 :])
        return self.move("fuse.strided_slice", x, shape, f" dim {dim + len(self.rows)} from {start} step {step}")

    def rotate(self, x):
        """Swaps the halves of each line, as RoPE does."""
        dim, half = len(self.rows) + len(x.shape) - 1, (*x.shape[:-1], x.shape[-1] // 2)
        low, high = (self.cast("fuse.slice", x, half, details=f" dim {dim} from {at}") for at in (0, half[-1]))
        names = f"{self.apply('arith.subf', high, self.partner(high)).name}, {low.name}"
        return self.emit(f"fuse.concat {names} dim {dim} : {low.type}, {low.type} -> {{out}}", x.shape)

    def loop(self, x):
        """Carries two values, which trade places."""
        at, outer, other = len(self.lines), self.values, self.partner(x)
        a, b = (replace(x, name=f"%carried{at}_{i}") for i in range(2))
        starts, types = f"({a.name} = {x.name}, {b.name} = {other.name})", f"{x.type}, {x.type}"
        self.lines.append(f"%loop{at}:2 = fuse.repeat {self.random.randint(0, 4)} as %trip{at} {starts} : {types} {{")
        trip = self.convert(self.emit(f"fuse.broadcast %trip{at} : i32 -> {{out}}", x.shape, "i32"), "f32")
        self.values = [*outer, b, trip]
        result = self.random.choice((self.binary, self.select))(self.apply("arith.addf", a, trip))
        self.lines += [f"fuse.yield {b.name}, {result.name} : {types}", "}"]
        self.values = outer
        return replace(x, name=f"%loop{at}#1")

    def take(self, x):
        at = self.indices((*x.shape[:-1], self.random.choice((1, 2, 5, 8, x.shape[-1]))), -1, x.shape[-1])
        return self.move("fuse.take", x, at.shape, f"[{at.name}]")

    def with_indices(self, keys):
        """Gives the last op its second result."""
        indices = replace(keys, name=keys.name + "_at", element="i32")
        self.lines[-1] = self.lines[-1].replace(" = ", f", {indices.name} = ", 1)
        return keys, indices

    def scan(self, x):
        return self.convert(self.apply("fuse.scan add", self.combinable(x)), "f32")

    def rank(self, x):
        k = self.random.randint(1, min(x.shape[-1], self.random.choice((10, 10, 10, 33))))
        keys = self.convert(x, self.random.choice(FLOATS))
        if self.chance(0.35):
            mask = self.emit(f"fuse.topk_mask {k} of {keys.name} : {keys.type}", x.shape, "i1")
            return self.choose(mask, x, self.constant(0.0, x))
        where = f" where {self.compare(x).name}" if self.random.random() < 0.3 else ""
        order = " unordered" * self.chance(0.15)
        best, indices = self.with_indices(self.cast(f"fuse.topk{order}", keys, (*x.shape[:-1], k), details=where))
        self.values += [self.convert(best, "f32"), self.convert(indices, "f32")]
        source = self.partner(x)
        return self.emit(f"fuse.take {source.name}[{indices.name}] : {source.type} -> {{out}}", best.shape)

    def steps(self, fewest, most, elementwise=False):
        for _ in range(self.random.randint(fewest, most)):
            x = self.latest if self.chance(0.8) else self.random.choice(self.values)
            steps = [self.unary, self.binary, self.binary, self.select, self.round_trip, self.integers, self.twiddle]
            if not elementwise:
                steps += [self.reduce, self.reduce, self.reshape, self.reshape, self.resize] * bool(x.shape)
                steps += [self.rank, self.take, self.concat, self.scan] * (bool(x.shape) and math.prod(x.shape) <= 3000)
                steps += [self.stride] * bool(x.shape) + [self.transpose] * 3 * (len(x.shape) > 1) + [self.loop]
                steps += [self.rotate] * (bool(x.shape) and x.shape[-1] % 2 == 0)
                steps += [self.repeat] * (len(x.shape) < 3 and math.prod(x.shape) <= 256)
            self.latest = self.random.choice(steps)(x)
            self.values.append(self.latest)

    def stored(self, x):
        element = self.storable(x.shape, ("f32",) * 8 + FLOATS * 2 + NARROW + INTEGERS)
        # Only with an input's type can it take that input's place.
        alike = [y.element for y in self.tensors if y.type == replace(x, element=y.element).type]
        if alike and self.chance(0.5):
            element = self.random.choice(alike)
        return self.narrow(x, element)

    def narrow(self, x, element):
        return self.whole(x, element) if element in INTEGERS else self.convert(x, element)

    def updated(self, tensor):
        """A new value for an input, which threads that still need the old one must not see."""
        x = self.convert(tensor, "f32")
        return self.narrow(self.apply("arith.subf", self.constant(3.0, x), x), tensor.element)

    def outputs(self, most=2):
        """The latest value and up to `most` others, each in some type. Now and then an input's update too."""
        others = self.random.sample(self.values, self.random.randint(0, min(most, len(self.values))))
        tensors = [x for x in self.tensors if x.rows == self.rows]
        updates = [self.updated(self.random.choice(tensors))] if tensors and self.chance(0.25) else []
        return [self.stored(x) for x in (self.latest, *others)] + updates

    def text(self, name):
        def port(x):
            if x in self.sized_by_caller:
                return x.port()
            alike = [y.name[1:] for y in self.tensors if y.type == x.type and self.chance(self.alias_share)]
            aliases = [f"may_alias = {json.dumps(alike)}"] * bool(alike)
            return x.port(*self.storage(x.shape, x.element), *aliases, *["optional"] * self.chance(0.1))

        outputs = ", ".join(f"out{i}: {port(x)}" for i, x in enumerate(self.results))
        last = f"fuse.return {', '.join(x.name for x in self.results)} : {', '.join(x.type for x in self.results)}"
        body = "".join(f"  {line}\n" for line in (*self.lines, last))
        attributes = ["batch_invariant"] * self.chance(0.1)
        attributes += ["auto_stages"] * self.auto_stages
        attributes += [f"{key} = {attribute(value)}" for key, value in self.attributes.items() if value]
        signature = f"@{name}({', '.join(self.inputs)}) -> ({outputs})"
        return f"fuse.kernel {signature} attributes {{{', '.join(attributes)}}} {{\n{body}}}\n"
