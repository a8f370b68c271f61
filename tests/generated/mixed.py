"""Random `fuse` programs whose ops belong to different schedules."""

from dataclasses import replace

from tests.generated import choices
from tests.generated.program import FLOATS, WIDTHS, Program
from tests.generated.programs import (
    combine,
    gather,
    gather_computed,
    grown,
    product,
    reduce_and_broadcast,
    scatter,
    segment_steps,
    typed,
    wild,
    write_if,
)


def _places(program, count):
    """Where each row goes. Some come from a table, as the slots of a paged cache do."""
    if program.chance(0.6):
        return program.argument((count,), "i32")
    pages, table = program.argument((count,), "i32"), program.argument((), "i32", rows=(4096,))
    return program.emit(typed("fuse.gather", f"{table.name}[{pages.name}]", table, pages), (count,), "i32")


def _into_pages(program, x):
    """Into an output whose sizes are static or its own."""
    places, name = program.argument((1,), "i32"), f"P{len(program.lines)}"
    pages = replace(x, rows=program.random.choice(((300,), (name,), (name, 16), (name, name + "S"), (5, name))))
    text = typed("fuse.scatter", f"{x.name}[{places.name}]", x, places, result=False) + f" -> {pages.type}"
    program.sized_by_caller.append(replace(pages, name=program.emit(text, x.shape).name))
    return program.sized_by_caller[-1]


def _finish(program):
    """Returns the latest value and some others, each as it is, masked or scattered."""
    for x in program.outputs(1):
        kind = program.random.choice(("plain", "plain", "write_if", "scatter", "pages"))
        if kind == "pages" and len(x.rows) == 1 and x.element[:2] not in ("f4", "f6"):
            x = _into_pages(program, x)
        if kind == "scatter" and len(x.rows) == 1 and x.shape:
            count = program.random.choice((1, 1, 2))
            x = scatter(program, x, _places(program, count), grown(x.rows[0], count, program.random.choice((0, 5))))
        program.results.append(write_if(program, x) if kind == "write_if" else x)


def _gathered_rows(program, shape):
    """Rows of a table, as an embedding's or a rotary cache's. `verify` finds the range of the indices itself."""
    table_rows = program.random.choice((("R",), (program.random.choice((5, 100)),)))
    look_up = gather_computed if program.chance(0.3) else gather
    return look_up(program, program.argument((), "i32"), shape, table_rows)


def _gathered_sum(program, shape):
    """A few rows for each token, added up as an MoE layer's are."""
    count = program.random.choice((2, 3, 8))
    indices, table = program.argument((count,), "i32"), program.argument(shape, "bf16", rows=("R",))
    text = typed("fuse.gather", f"{table.name}[{indices.name}]", table, indices)
    rows = program.convert(program.emit(text, (count, *shape), table.element), "f32")
    return program.cast("fuse.reduce add", rows, shape, details=" dim 1")


def _norm(program, x):
    squares = program.cast("fuse.reduce add", program.apply("arith.mulf", x, x), (), details=" dim 1")
    factors = program.apply("math.rsqrt", program.apply("arith.addf", squares, program.constant(1.0, squares)))
    return program.apply("arith.mulf", x, program.spread(factors, x.shape, (0,)))


def _row_kernel(random):
    program, shape = Program(random, ("T",)), (random.choice(WIDTHS[:-1]),)
    start = random.choice(("gather", "gathered_sum", "input", "segments", "dynamic"))
    if start == "segments":
        program.rows = ("N",)
        program.restart(program.input(shape))
        segment_steps(program, is_ragged=True)
    elif start == "dynamic":
        program.rows = random.choice((("T",), ("T", "N")))
        program.restart(program.input(random.choice(((), (random.choice(WIDTHS[:12]),)))))
        for _ in range(random.randint(1, 2)):
            program.steps(0, 1, elementwise=True)
            reduce_and_broadcast(program)
    else:
        source = {"gather": _gathered_rows, "gathered_sum": _gathered_sum, "input": Program.input}[start]
        program.restart(source(program, shape))
    for _ in range(random.randint(1, 2)):
        if start == "input" or program.chance(0.3):
            combine(program, _gathered_rows(program, program.latest.shape))
        if program.latest.shape:
            steps = (program.reduce, program.reshape, program.resize, program.rank, program.concat)
            program.latest = random.choice(steps)(program.latest)
            program.values.append(program.latest)
        program.steps(0, 2)
    _finish(program)
    if program.chance(0.25):
        program.attributes["schedule_kind"] = "rows"
    return program


def _with_collective(random, arch):
    program = Program(random, ("T",))
    shape = (8 * random.randint(1, random.choice((4, 40))),)
    program.restart(random.choice((_gathered_rows, _gathered_sum))(program, shape))
    program.steps(0, 2, elementwise=True)
    x = program.convert(program.latest, random.choice(FLOATS))
    x = program.convert(program.apply("fuse.all_gather", program.apply("fuse.reduce_scatter", x)), "f32")
    program.restart(_norm(program, x) if program.chance(0.5) else x)
    program.results = [program.stored(program.latest)]
    program.attributes["ranks"] = choices.ranks(random, arch)
    return program


def _computed_codes(program, k, element):
    """The codes of a product's left factor: gathered as they are, or converted from rows that may have had a norm."""
    kind = program.random.choice(("gather", "convert", "norm", "gathered_norm"))
    if kind == "gather":
        indices, table = program.argument((), "i32"), program.argument((k,), element, rows=("R",))
        return program.emit(typed("fuse.gather", f"{table.name}[{indices.name}]", table, indices), (k,), element)
    x = _gathered_rows(program, (k,)) if kind == "gathered_norm" else program.argument((k,), "bf16")
    x = program.convert(x, "f32")
    return program.convert(x if kind == "convert" else _norm(program, x), element)


def _with_product(random, arch):
    codes = _computed_codes if random.random() < 0.6 else None
    program = product(random, arch, ("dense", "dense", "dense", "contiguous", "offsets"), codes)[0]
    if not codes or program.chance(0.4):
        combine(program, _gathered_rows(program, program.latest.shape))
    program.steps(0, 2, elementwise=True)
    _finish(program)
    return program


def mixed(random, arch):
    """What servers fuse across schedules. Unlike `wild`, one launch can compute each."""
    kind = random.choice(("rows", "rows", "rows", "collective") + ("product",) * 2 * (arch in choices.MATMUL_ARCHS))
    program = (
        _row_kernel(random)
        if kind == "rows"
        else (_with_product if kind == "product" else _with_collective)(random, arch)
    )
    program.alias_share = 0
    return program


def _linear(program, x):
    """A product with weights that are stored either way round."""
    k, n = x.shape[0], program.random.choice((32, 64, 96, 320, 512))
    a = program.convert(program.apply("math.tanh", x) if program.chance(0.7) else x, "bf16")
    if program.chance(0.3):
        stored = program.argument((k, n), "bf16", rows=())
        b = replace(stored, shape=(n, k))
        b = replace(
            b, name=program.emit(f"fuse.transpose {stored.name} dims [1, 0] : {stored.type} -> {b.type}", ()).name
        )
    else:
        b = program.argument((n, k), "bf16", rows=())
    y = program.emit(typed("fuse.matmul dense", f"{a.name}, {b.name}", a, b), (n,))
    program.lines[-1] = program.lines[-1].replace(" = ", f", {y.name}_groups = ", 1)
    return y


def _layers(random):
    program = Program(random, ("T",))
    program.restart(program.convert(program.argument((random.choice((32, 64, 320)),), "bf16"), "f32"))
    for _ in range(random.randint(2, 4)):
        x = random.choice([x for x in program.values if len(x.shape) == 1 and x.shape[0] % 32 == 0][-3:])
        kind = random.choice(("linear", "linear", "linear", "norm", "across", "steps"))
        program.latest = _linear(program, x) if kind == "linear" else _norm(program, x) if kind == "norm" else x
        if kind == "across":
            reduce_and_broadcast(program)
        program.values.append(program.latest)
        program.steps(0, 2, elementwise=kind != "steps")
    program.alias_share = 1
    _finish(program)
    return program


def uncut(random, arch):
    """Programs that need several launches, and leave the cuts to the compiler. None may be refused for want of one."""
    program = _layers(random) if random.random() < 0.6 else wild(random, arch)
    program.auto_stages = True
    return program
