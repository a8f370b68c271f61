"""Random `fuse` programs for each schedule. A few break a schedule's rules on purpose, and must then be refused."""

import re
from dataclasses import replace

from tests.generated import choices
from tests.generated.program import FLOATS, NARROW, WIDTHS, Program, Value

ELEMENTS = {
    "e4m3": "f8E4M3FN", "e5m2": "f8E5M2", "e3m2": "f6E3M2FN", "e2m3": "f6E2M3FN", "e2m1": "f4E2M1FN",
    "f32": "f32", "ue8m0": "f8E8M0FNU", "ue4m3": "f8E4M3FN",
}  # fmt: skip
COMBINERS = ("add", "add", "max", "min")


def _begin(random, rows, shape=None):
    program = Program(random, rows)
    program.restart(program.input((random.choice(WIDTHS),) if shape is None else shape))
    return program


def _dynamic_size(random, name):
    return random.choice((name,) * 10 + (f"{name}+3", f"{name}*2"))


def _size(random, name):
    return random.choice((1, 3, 16, 70, 130)) if random.random() < 0.12 else _dynamic_size(random, name)


def grown(size, factor, more):
    name, own_factor, own_more = re.fullmatch(r"(\w+)(?:\*(\d+))?(?:\+(\d+))?", size).groups()
    return f"{name}*{int(own_factor or 1) * factor}+{int(own_more or 0) * factor + more}"


def typed(op, operands, *values, result=True):
    """An op that lists the types of all its operands."""
    return f"{op} {operands} : {', '.join(x.type for x in values)}" + " -> {out}" * result


def scatter(program, x, places, rows):
    text = typed("fuse.scatter", f'{x.name}[{places.name}] rows "{rows}"', x, places, result=False)
    return replace(program.emit(text, x.shape, x.element), rows=(rows,))


def _stage(program, *values):
    names = [f"%s{len(program.lines)}_{i}" for i in range(len(values))]
    operands = f'"stage{len(program.lines)}" ' + ", ".join(x.name for x in values)
    program.lines.append(f"{', '.join(names)} = " + typed("fuse.stage", operands, *values, result=False))
    return [replace(x, name=name) for x, name in zip(values, names, strict=True)]


def gather(program, indices, shape, table_rows):
    table = program.argument(shape, program.storable(shape, FLOATS * 3 + NARROW), rows=table_rows)
    text = typed("fuse.gather", f"{table.name}[{indices.name}]", table, indices)
    return program.convert(program.emit(text, shape, table.element), "f32")


def gather_computed(program, indices, shape, table_rows):
    """From a table that random steps make. The dimensions of `indices` come before `shape`."""
    outer = program.rows, program.latest, program.values
    program.rows = table_rows
    program.restart(program.convert(program.argument(shape, program.random.choice(FLOATS)), "f32"))
    program.steps(1, 3, elementwise=program.chance(0.4))
    table = program.convert([x for x in program.values if x.shape == shape][-1], program.any_float())
    program.rows, program.latest, program.values = outer
    text = typed("fuse.gather", f"{table.name}[{indices.name}]", table, indices)
    return program.convert(program.emit(text, (*indices.shape, *shape), table.element), "f32")


def reduce_and_broadcast(program):
    """Combines the latest value with its reduction over one dimension of its rows, as a softmax of any width does."""
    x = program.latest
    dim = program.random.randrange(len(x.rows))
    source, program.rows = program.combinable(x), x.rows[:dim] + x.rows[dim + 1 :]
    total = program.cast(f"fuse.reduce {program.random.choice(COMBINERS)}", source, x.shape, details=f" dim {dim}")
    total, program.rows = program.convert(total, "f32"), x.rows
    combine(program, program.spread(total, x.shape, (d for d in range(len(x.rows + x.shape)) if d != dim)))


def combine(program, other):
    program.values.append(other)
    op = program.random.choice(("arith.addf", "arith.mulf", "arith.subf"))
    program.latest = program.apply(op, program.latest, other)


def _look_up(program):
    """Combines the latest value with rows of a table, whose indices have any number of its dimensions."""
    shape = program.latest.shape
    cut = program.random.randint(0, max(len(shape) - 1, 0))
    indices, rows = program.indices(shape[:cut], -1, 8), shape[cut:]
    if program.chance(0.3):
        combine(program, gather_computed(program, indices, rows, (8,)))
        return
    table = program.argument(rows, program.storable((8, *rows), FLOATS + NARROW), rows=(8,))
    text = typed("fuse.gather", f"{table.name}[{indices.name}]", table, indices)
    combine(program, program.convert(program.emit(text, shape, table.element), "f32"))


def _by_segments(program, op, x, indptr, rows, shape=None, element=None):
    program.rows = (rows, *x.rows[1:]) if shape is None else (rows,)
    text = typed(f"fuse.segment_{op}", f"{x.name} by {indptr.name}", x, indptr)
    return program.emit(text, x.shape if shape is None else shape, element or x.element)


def _reduce_items(program, indptr):
    """Over segments, or else the second dimension."""
    x, combiner = program.combinable(program.latest), program.random.choice(COMBINERS)
    if indptr:
        return program.convert(_by_segments(program, f"reduce {combiner}", x, indptr, "T"), "f32")
    program.rows = (x.rows[0], *x.rows[2:])
    return program.convert(program.cast(f"fuse.reduce {combiner}", x, x.shape, details=" dim 1"), "f32")


def segment_steps(program, is_ragged):
    items, indptr = program.rows, None
    if is_ragged:
        indptr = program.indices((), 0, items[0], "sorted", rows=("T+1",))
    if program.chance(0.3) and program.latest.shape:
        combine(program, gather(program, program.indices((), -1, "R"), program.latest.shape, ("R",)))
    program.steps(0, 3, elementwise=program.chance(0.95))
    if program.chance(0.3):
        first = _reduce_items(program, indptr)
        if indptr:
            combine(program, _by_segments(program, "broadcast", first, indptr, items[0]))
        else:
            program.rows = items
            combine(program, program.spread(first, first.shape, (d for d in range(len(items + first.shape)) if d != 1)))
    source = program.latest
    program.restart(_reduce_items(program, indptr))
    if indptr and program.chance(0.3):
        total, lengths = program.latest, _by_segments(program, "length", source, indptr, "T", (), "i32")
        lengths = program.convert(lengths, "f32")
        program.rows = total.rows
        combine(program, program.spread(lengths, total.shape, (0,)))
    program.steps(0, 2, elementwise=program.chance(0.95))


def write_if(program, x):
    rows, program.rows = program.rows, program.rows[:1]
    flags = program.indices((), 0, 2)
    live = program.apply("arith.cmpi sgt,", flags, program.constant(0, flags), element="i1")
    program.rows = rows
    return program.emit(typed("fuse.write_if", f"{live.name}, {x.name}", live, x, result=False), x.shape, x.element)


def product(random, arch, layouts=("dense", "dense", "contiguous", "masked", "offsets"), left_codes=None):
    """A program whose latest value is a product, and the formats of its factors. `left_codes` may compute those."""
    layout, k = random.choice(layouts), choices.depth(random)
    n = random.choice((8 * random.randint(1, 40), 64 * random.randint(1, 4), random.randint(1, 200)))
    groups = () if layout == "dense" else (random.randint(1, 4),)
    m = _dynamic_size(random, "M")
    program = Program(random, (*groups, m) if layout == "masked" else (m,))
    formats = choices.factors(random, arch, k)

    def factor(side, rows, shape):
        keys = formats[side]
        blocks = [-(-size // block) for size, block in zip((*shape, k), keys["block"][1 - len(shape) :], strict=True)]
        attributes = ["sample = {low = 0.25, high = 2.0}", f'storage = "{keys["scale_layout"]}"']
        attributes += ["unsigned"] * (keys["scale"] == "ue4m3")
        if side == "a" and left_codes:
            codes = left_codes(program, k, ELEMENTS[keys["type"]])
        else:
            codes = program.argument((*shape, k), ELEMENTS[keys["type"]], rows=rows)
        return codes, program.argument(blocks, ELEMENTS[keys["scale"]], *attributes, rows=rows)

    operands = (*factor("a", program.rows, ()), *factor("b", groups, (n,)))
    text = "{} * {} block {}, {} * {} block {}".format(
        *(x.name for x in operands[:2]),
        formats["a"]["block"][1],
        *(x.name for x in operands[2:]),
        formats["b"]["block"],
    )
    if groups:
        by = {
            "contiguous": lambda: program.indices(
                (), -1, groups[0], f"run = {random.choice((5, 48, 64, 128))}", "rare = [-1]"
            ),
            "masked": lambda: program.indices((), -1, grown(m, 1, 1), rows=groups),
            "offsets": lambda: program.indices((), 0, m, "sorted", rows=(groups[0] + 1,)),
        }[layout]()
        text += f" by {by.name} : {by.type}"
    program.restart(program.emit(typed(f"fuse.scaled_matmul {layout}", text, *operands), (n,)))
    program.lines[-1] = program.lines[-1].replace(" = ", ", %groups = ", 1)
    if groups and program.chance(0.4):
        table = gather(program, Value("%groups", (), "i32", program.rows), random.choice(((n,), (n,), ())), groups)
        combine(program, table if table.shape else program.spread(table, (n,), range(len(program.rows))))
    return program, formats


def _sort(program, aligns=(1, 1, 3, 8)):
    """Returns the places, offsets and counts, and the rows that hold every place."""
    random = program.random
    # A sort refuses every alias.
    program.alias_share = 0.02
    buckets, count, align = random.choice((1, 2, 7, 32, 33, 300)), random.randint(1, 9), random.choice(aligns)
    keys = program.indices((count,), -1, buckets)
    if program.chance(0.3):
        scores = program.input((max(buckets, count),))
        best = program.cast("fuse.topk", scores, (count,))
        keys = replace(keys, name=best.name + "_at")
        program.lines[-1] = program.lines[-1].replace(" = ", f", {keys.name} = ", 1)
        program.results.append(best)
    places = replace(keys, name="%places")
    offsets, counts = Value("%offsets", (), "i32", (buckets + 1,)), Value("%counts", (), "i32", (buckets,))
    sort = f"fuse.counting_sort {keys.name} align {align} : {keys.type} -> {offsets.type}, {counts.type}"
    program.lines.append(f"%places, %offsets, %counts = {sort}")
    return places, offsets, counts, grown(program.rows[0], count, buckets * (align - 1))


def rows(random, _arch):
    shape = random.choice((None,) * 18 + ((), (random.choice((4099, 7168, 20000)),)))
    names = random.choice((("T",),) * 4 + (("T", "H"), ("T", "H"), ("T", "H", "W"), ()))
    names = (*names[:-1], *(_size(random, name) for name in names[-1:]))
    program = _begin(random, names, shape if names else (random.randint(1, 40), random.choice(WIDTHS[:8])))
    program.steps(1, 9)
    program.results = program.outputs()
    if len(names) == 1 and isinstance(names[0], str) and program.chance(0.1):
        places = program.indices((random.randint(1, 3),), -1, grown(names[0], 1, 70))
        program.results[0] = scatter(program, program.results[0], places, grown(names[0], 2, 64))
    program.attributes["schedule"] = choices.rows_schedule(random)
    return program


def segments(random, _arch):
    heads = random.choice(((), (), ("H",), (3,)))
    t, n = _size(random, "T"), _size(random, "N")
    items = random.choice(((n,), (n,), (t, n), (t, random.randint(1, 20))))
    program = _begin(random, items + heads, () if random.random() < 0.15 else None)
    segment_steps(program, is_ragged=len(items) == 1)
    # Most aliases are refused here, since other blocks read the input.
    program.alias_share = 0.15
    program.results = [write_if(program, x) if program.chance(0.15) else x for x in program.outputs()]
    if program.chance(0.2):
        program.attributes["schedule_kind"] = "rows"
    else:
        program.attributes["schedule"] = choices.segments_schedule(random)
    return program


def lookups(random, _arch):
    """Segments in other places than the second dimension, and tables of any rank."""
    shape = tuple(random.choice((1, 2, 3, 4, 8, 20, 64)) for _ in range(random.choice((1, 1, 2, 2, 3))))
    program = _begin(random, ("T", "H", "W")[: random.randint(1, 4 - len(shape))], shape)
    program.alias_share = 0.2
    if program.chance(0.4):
        _look_up(program)
    program.steps(0, 2, elementwise=True)
    x = program.latest
    dim = random.randrange(1, len(x.rows + shape))
    program.rows = tuple(size for d, size in enumerate(x.rows) if d != dim)
    rest = tuple(size for d, size in enumerate(shape, len(x.rows)) if d != dim)
    program.restart(program.cast(f"fuse.reduce {random.choice(COMBINERS)}", x, rest, details=f" dim {dim}"))
    _look_up(program)
    program.steps(0, 2, elementwise=True)
    program.results = program.outputs()
    if program.chance(0.25):
        program.attributes["schedule_kind"] = "rows"
    return program


def matmul(random, arch):
    program, formats = product(random, arch)
    x = program.latest
    if x.shape[0] % 2 == 0 and program.chance(0.25):
        half = x.shape[0] // 2
        halves = [program.cast("fuse.slice", x, (half,), details=f" dim {len(x.rows)} from {at}") for at in (0, half)]
        program.restart(program.apply("arith.mulf", *halves))
    program.alias_share = 0.4
    is_elementwise = program.chance(0.5)
    program.steps(0, 4, elementwise=is_elementwise)
    program.results = program.outputs(1)
    # A pinned tile seldom holds the columns that other steps need together.
    pins = choices.matmul_schedule(random, arch, formats)
    keeps_pins = is_elementwise or program.chance(0.2)
    program.attributes["schedule"] = {key: pins[key] for key in pins if keeps_pins or key == "emulate_sm120"}
    return program


def sort(random, _arch):
    program = _begin(random, (_dynamic_size(random, "T"),))
    program.steps(0, 3)
    places, offsets, counts, size = _sort(program)
    scattered = [scatter(program, x, places, size) for x in program.outputs(1)] * program.chance(0.85)
    program.results += scattered + random.sample([places, offsets, counts], random.randint(not scattered, 3))
    return program


def stages(random, arch):
    kind = random.choice(("rows", "rows", "segments", "sort") + ("matmul",) * (arch in choices.MATMUL_ARCHS))
    size = (_dynamic_size if kind == "sort" else _size)(random, "N" if kind == "segments" else "T")
    program = product(random, arch)[0] if kind == "matmul" else _begin(random, (size,))
    program.steps(0, 3, elementwise=kind == "matmul")
    if kind == "sort":
        places, offsets, counts, size = _sort(program, aligns=(1, 1, 1, 3))
        kept = _stage(program, scatter(program, program.latest, places, size), offsets, counts, *program.results)
        program.results = kept[2:]
        program.restart(_by_segments(program, f"reduce {random.choice(COMBINERS)}", *kept[:2], counts.rows[0]))
    else:
        for _ in range(random.randint(1, 2)):
            kept = _stage(program, *program.outputs(1))
            program.results += random.sample(kept, random.randint(0, 1))
            earlier = program.values * (kind == "rows")
            program.restart(program.convert(kept[0], "f32"))
            program.values += [program.convert(x, "f32") for x in kept[1:]] + earlier
            program.steps(0, 2, elementwise=kind == "segments")
    if kind == "segments":
        segment_steps(program, is_ragged=True)
    program.results += program.outputs(1)
    return program


def collective(random, arch):
    program = _begin(random, (_dynamic_size(random, "T"),), (8 * random.randint(1, random.choice((4, 40, 400))),))
    ops = random.choice((("reduce_scatter", "all_gather"),) * 4 + (("reduce_scatter",), ("all_gather",)))
    for op in ops:
        program.steps(0, 2, elementwise=program.chance(0.5))
        if op == "all_gather" and len(ops) == 2 and program.chance(0.3):
            program.results += program.outputs(0)
        x = [x for x in program.values if len(x.shape) == 1 and x.shape[0] % 8 == 0][-1]
        program.restart(program.convert(program.apply(f"fuse.{op}", program.convert(x, random.choice(FLOATS))), "f32"))
        program.input_attributes = ("replicated",) * program.chance(0.7)
    program.steps(0, 3)
    program.results += program.outputs(1)
    program.attributes["ranks"] = choices.ranks(random, arch) | ({"mode": "auto"} if len(ops) == 1 else {})
    return program


def wild(random, arch):
    """The parts of several schedules in one kernel, with no stage between them."""
    program = product(random, arch)[0] if random.random() < 0.3 else _begin(random, random.choice((("N",), ("T", "N"))))
    program.steps(0, 2)
    for part in random.sample(("segments", "sort", "gather", "stage", "write_if", "across"), random.randint(1, 3)):
        x = program.latest
        if part == "segments" and (len(x.rows) == 2 or x.rows in (("N",), ("M",))):
            segment_steps(program, is_ragged=len(x.rows) == 1)
        elif part == "sort" and len(x.rows) == 1 and isinstance(x.rows[0], str):
            program.results += _sort(program)[: random.randint(1, 3)]
        elif part == "gather":
            look_up = random.choice((gather, gather_computed))
            combine(program, look_up(program, program.indices((), -1, 5), x.shape, (5,)))
        elif part == "stage":
            program.latest = _stage(program, x)[0]
        elif part == "write_if":
            program.results.append(write_if(program, x))
        elif part == "across" and len(x.rows) + len(x.shape) > 1:
            reduce_and_broadcast(program)
        program.steps(0, 1)
    program.results += program.outputs(1)
    return program


BY_SCHEDULE = {write.__name__: write for write in (rows, segments, lookups, matmul, sort, stages, collective, wild)}
