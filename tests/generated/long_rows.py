"""Random programs along rows that no warp holds: static and dynamic, with and without further dimensions."""

from tests.generated.program import FLOATS, Program, Value

WIDTHS = (700, 5000, 20481, 33000, 66048)


def _resized(program, x, *shape):
    """What an op makes of the lines of `x`, but for its name."""
    rows, inner = (x.rows, x.shape[:-1]) if x.shape else (x.rows[:-1], ())
    program.rows = rows
    return Value("", (*inner, *shape), x.element, rows)


def _per_line(program, x, high):
    return program.indices(_resized(program, x).shape, -1, high)


def _length(x):
    return x.shape[-1] if x.shape else x.rows[-1]


def _spread(program, summary, x):
    program.rows = x.rows
    return program.spread(summary, x.shape, range(len(x.rows + x.shape) - 1))


def _reduce(program, x, combiner):
    details = f" dim {len(x.rows + x.shape) - 1}"
    return program.cast(f"fuse.reduce {combiner}", x, _resized(program, x).shape, details=details)


def _statistic(program, x):
    total = _reduce(program, x, program.random.choice(("add", "max", "min")))
    return [total], program.apply("arith.subf", x, _spread(program, total, x))


def _softmax(program, x):
    shifted = program.apply("arith.subf", x, _spread(program, _reduce(program, x, "max"), x))
    odds = program.apply("math.exp", shifted, flags=program.flags())
    total = _reduce(program, odds, "add")
    return [total], program.apply("arith.divf", odds, _spread(program, total, x))


def _top_k(program, x):
    random, keys = program.random, program.convert(x, program.random.choice(FLOATS))
    k = random.choice((1, 1, 7, 65, 200, 700))
    operands = f" where {program.apply('arith.cmpf one,', x, program.constant(0.0, x), element='i1').name}"
    operands *= program.chance(0.25)
    operands += "".join(
        f" {word} {_per_line(program, x, high).name}"
        for word, high in (("length", _length(x)), ("count", k))
        if program.chance(0.3)
    )
    order = " unordered" * program.chance(0.4)
    best, ids = program.with_indices(
        program.cast(f"fuse.topk{order}", keys, _resized(program, x, k).shape, details=operands)
    )
    return [program.convert(best, "f32"), ids, program.cast("fuse.take", x, ids.shape, details=f"[{ids.name}]")], x


def _cutoff(program, x):
    weights = f" weights {program.indices(x.shape, -1, 9).name}" * program.chance(0.5)
    budget = _per_line(program, x, _length(x))
    key, index = program.with_indices(
        program.emit(f"fuse.cutoff {x.name}{weights} within {budget.name} : {x.type}", budget.shape)
    )
    return [index], program.apply("arith.maximumf", x, _spread(program, key, x))


def _scan(program, x):
    return [], program.scan(x)


def _chunks(program, x):
    picks = program.indices(_resized(program, x, 5).shape, -1, 90)
    fill = program.emit("arith.constant 7.0 : f32", ())
    details = f"[{picks.name}] fill {fill.name} length {_per_line(program, x, _length(x)).name}"
    return [program.cast("fuse.chunk", x, (*picks.shape, program.random.choice((3, 8, 64))), details=details)], x


def long_rows(random, _arch):
    rows = random.choice((("T",), ("T",), ("T",), (2,), ("T", 2)))
    is_dynamic = rows == ("T",) and random.random() < 0.5
    program = Program(random, (*rows, "N") if is_dynamic else rows)
    x = program.convert(program.argument(() if is_dynamic else (random.choice(WIDTHS),), random.choice(FLOATS)), "f32")
    for _ in range(random.randint(1, 3)):
        program.rows = x.rows
        step = random.choice((_statistic, _statistic, _softmax, _top_k, _top_k, _top_k, _cutoff, _scan, _chunks))
        summaries, x = step(program, x)
        program.results += summaries
    if not program.results or program.chance(0.5):
        program.results.append(x)
    return program
