"""A product with computed operands, or with lookups and indexed stores after it, is one launch."""

import ml_dtypes
import numpy as np
import pytest

from tests.kernels.arrays import DTYPES, assert_unwritten, bits, blank, normal, place, round_to
from tests.kernels.gemm_oracle import FP8, MX, Product, gemm, operand
from tests.kernels.quantized import ceil_div
from tests.kernels.sm120_oracle import BlockScaledProduct, microscaled, nvfp4, store_codes

TYPES = {
    "e4m3": "f8E4M3FN",
    "e3m2": "f6E3M2FN",
    "e2m1": "f4E2M1FN",
    "f32": "f32",
    "ue8m0": "f8E8M0FNU",
    "ue4m3": "f8E4M3FN",
}
FEW = "swap_ab = true, tile_m = 64, tile_n = 16"
MANY = "swap_ab = false, tile_m = 128, tile_n = 32"
PAIR = "swap_ab = true, tile_m = 128, tile_n = 32, multicast_a = true"
COUNTS = [3, 0, 21]
TABLE_ROWS = 11


def unsigned(description):
    """The attribute that a port of its scales needs, after another."""
    return ", unsigned" if description["scale"] == "ue4m3" else ""


class Fusion:
    """A kernel around the product of a spec. Its text may use these types, each with the product's rows:

    !a, !sa, !b and !sb for the operands; !x and !wide for `a` in bf16 and f32; !p, !row and !ids.
    """

    def __init__(self, arch, spec, rows):
        self.arch, self.spec = arch, spec | {"out": "f32"}
        self.product = (Product if arch == "sm_90a" else BlockScaledProduct)(self.spec, rows)
        self.layout, self.live = spec.get("layout", "dense"), self.product.groups >= 0
        self.rows = f"{spec['groups']}x?" if self.layout == "masked" else "?"
        self.rank = self.live.ndim
        self.blocks = ceil_div(spec["k"], spec["a"]["block"][1])

    def compile(self, device, ports, before="", after="", result="%p : !p", outputs="out: !p", schedule=""):
        """`ports` are the kernel's first inputs. The operands that `before` does not define are inputs too."""
        spec, rows, (a, b) = self.spec, self.rows, (self.spec[side] for side in "ab")
        n, k, groups = spec["n"], spec["k"], "" if self.layout == "dense" else f"{spec['groups']}x"
        types = {
            "a": f"{rows}x{k}x{TYPES[a['type']]}",
            "sa": f"{rows}x{self.blocks}x{TYPES[a['scale']]}",
            "b": f"{groups}{n}x{k}x{TYPES[b['type']]}",
            "sb": f"{groups}{ceil_div(n, b['block'][0])}x{ceil_div(k, b['block'][1])}x{TYPES[b['scale']]}",
            "x": f"{rows}x{k}xbf16",
            "wide": f"{rows}x{k}xf32",
            "p": f"{rows}x{n}xf32",
            "row": f"{rows}xf32",
            "ids": f"{rows}xi32",
        }
        operands = {"a": "a", "a_scale": "sa", "b": "b", "b_scale": "sb"}
        self._computed = {name for name in operands if f"%{name} =" in before}
        for name, alias in operands.items():
            if name not in self._computed:
                ports += f", %{name}: !{alias} {{{unsigned(spec[name[0]])[2:] if '_' in name else ''}}}"
        by = ""
        for name, grouping in self.product.extra.items():
            tensor = f"tensor<{'?' if name == 'group_ids' else grouping.size}xi32>"
            ports, by = f"{ports}, %{name}: {tensor}", f"by %{name} : {tensor}"
        text = "".join(f"!{name} = tensor<{type}>\n" for name, type in types.items())
        text += f"""fuse.kernel @k({ports}) -> ({outputs}) attributes {{schedule = {{{schedule}}}}} {{
          {before}
          %p, %groups = fuse.scaled_matmul {self.layout} %a * %a_scale block {a["block"][1]}, %b * %b_scale
              block {b["block"]} {by} : !a, !sa, !b, !sb -> !p
          {after}
          fuse.return {result}
        }}"""
        self.kernel = device.compile({"mlir": text}, self.arch)

    def run(self, **arguments):
        inputs = {name: array for name, array in self.product.inputs().items() if name not in self._computed}
        self.kernel(**inputs | arguments)

    def check(self, **arguments):
        """Against the product of `product.codes` and `product.scales`."""
        for variant in self.kernel.variants:
            out = self.product.blank()
            self.run(out=out, variant=variant, sm_limit=2, **arguments)
            self.product.assert_close(out)

    def draw_ids(self):
        """Rows of a table, some out of its range."""
        ids = np.random.default_rng(1).integers(TABLE_ROWS, size=self.live.shape)
        ids.flat[1::7], ids.flat[2::9] = TABLE_ROWS, -(2**31)
        return place(ids, "i32")

    def quantising(self, source):
        """The ops that make %a and %a_scale of the f32 `source`, in blocks that divide k."""
        a, rows, rank = self.spec["a"], self.rows, self.rank
        blocks, peaks = f"tensor<{rows}x{self.blocks}x{a['block'][1]}xf32>", f"tensor<{rows}x{self.blocks}xf32>"
        scale = "fuse.reshape" if a["scale"] == "f32" else "fuse.convert"
        return f"""
          %blocks = fuse.reshape {source} : !wide -> {blocks}
          %sizes = math.absf %blocks : {blocks}
          %peaks = fuse.reduce max %sizes dim {rank + 1} : {blocks} -> {peaks}
          %largest = arith.constant {float(ml_dtypes.finfo(DTYPES[a["type"]]).max)} : f32
          %limit = fuse.broadcast %largest : f32 -> {peaks}
          %ratio = arith.divf %peaks, %limit : {peaks}
          %a_scale = {scale} %ratio : {peaks} -> !sa
          %rounded = {scale} %a_scale : !sa -> {peaks}
          %divisor = fuse.broadcast %rounded dims {list(range(rank + 1))} : {peaks} -> {blocks}
          %scaled = arith.divf %blocks, %divisor : {blocks}
          %flat = fuse.reshape %scaled : {blocks} -> !wide
          %a = fuse.convert %flat : !wide -> !a"""

    def expect_quantised(self, values):
        """The same in NumPy's f32, whose division is as exact as the kernel's."""
        a = self.spec["a"]
        blocks = values.astype(np.float32).reshape(*values.shape[:-1], self.blocks, -1)
        scales = np.abs(blocks).max(-1) / np.float32(ml_dtypes.finfo(DTYPES[a["type"]]).max)
        stored = scales
        if a["scale"] == "ue8m0":
            stored = (np.ceil(np.log2(scales.astype(np.float64))) + 127).astype(np.uint8)
            scales = stored.view(ml_dtypes.float8_e8m0fnu).astype(np.float32)
        elif a["scale"] == "ue4m3":
            stored = scales.astype(DTYPES["e4m3"])
            scales = stored.astype(np.float32)
        codes = round_to(blocks / scales[..., None], a["type"]).reshape(values.shape)
        self.product.codes["a"], self.product.scales["a"] = codes.astype(DTYPES[a["type"]]), stored


def fusion(arch, recipe, layout="dense", k=256, rows=21):
    if layout == "dense":
        return Fusion(arch, gemm(40, k, recipe), rows)
    return Fusion(arch, gemm(40, k, recipe, layout=layout, groups=len(COUNTS)), COUNTS)


def gathered(table, ids):
    rows = table[np.clip(ids, 0, len(table) - 1)]
    bits(rows)[(ids < 0) | (ids >= len(table))] = 0
    return rows


def small_integers(shape):
    """Their squares add up exactly in any order."""
    return np.random.default_rng(2).integers(-40, 41, shape).astype(np.float32)


def normalising(source, result, wide, row, rank):
    return f"""
      %squares = arith.mulf {source}, {source} : {wide}
      %sums = fuse.reduce add %squares dim {rank} : {wide} -> {row}
      %norms = math.sqrt %sums : {row}
      %each = fuse.broadcast %norms dims {list(range(rank))} : {row} -> {wide}
      %unit = arith.divf {source}, %each : {wide}
      %gains = fuse.broadcast %gain dims [{rank}] : tensor<{wide.split("x")[-2]}xf32> -> {wide}
      {result} = arith.mulf %unit, %gains : {wide}"""


def normalised(x, gain):
    return x / np.sqrt(np.sum(x * x, -1, keepdims=True)) * gain


@pytest.mark.parametrize(
    ("arch", "recipe", "layout", "schedule"),
    [
        ("sm_90a", FP8, "dense", ""),
        ("sm_90a", FP8, "offsets", MANY + ", multicast_b = true"),
        ("sm_90a", MX, "masked", FEW + ", split_k = 4"),
        ("sm_90a", {"a": operand(288, "f32"), "b": FP8["b"]}, "contiguous", FEW + ", tile_k = 256"),
        ("sm_120a", nvfp4(), "offsets", FEW),
        ("sm_120a", microscaled("e3m2", "e2m1"), "dense", "tile_n = 8"),
        ("sm_120a", {"a": operand(128), "b": operand(32)}, "contiguous", MANY),
        ("sm_100a", nvfp4(), "offsets", PAIR),
        ("sm_100a", microscaled("e3m2", "e2m1"), "dense", PAIR),
        ("sm_100a", FP8, "masked", PAIR),
    ],
)
def test_gathered_codes_and_scales(device, arch, recipe, layout, schedule):
    f = fusion(arch, recipe, layout, k=288)
    codes = f"tensor<?x288x{TYPES[recipe['a']['type']]}>"
    scales = f"tensor<?x{f.blocks}x{TYPES[recipe['a']['scale']]}>"
    f.compile(
        device,
        f'%ids: !ids, %codes: {codes} {{dims = ["R"]}}, %scales: {scales} {{dims = ["R"]{unsigned(recipe["a"])}}}',
        f"""%a = fuse.gather %codes[%ids] : {codes}, !ids -> !a
            %a_scale = fuse.gather %scales[%ids] : {scales}, !ids -> !sa""",
        schedule=schedule,
    )
    table, ids = type(f.product)(gemm(8, 288, recipe), TABLE_ROWS), f.draw_ids()
    f.product.codes["a"], f.product.scales["a"] = gathered(table.codes["a"], ids), gathered(table.scales["a"], ids)
    f.check(ids=ids, codes=store_codes(table.codes["a"], recipe["a"]), scales=table.inputs()["a_scale"])


@pytest.mark.parametrize(
    ("arch", "recipe", "layout", "schedule"),
    [
        ("sm_90a", FP8, "dense", ""),
        ("sm_90a", MX, "offsets", FEW + ", split_k = 4"),
        ("sm_90a", {"a": operand(768, "f32"), "b": FP8["b"]}, "masked", MANY),
        ("sm_90a", {"a": operand(256, "f32"), "b": FP8["b"]}, "contiguous", FEW + ", pingpong = true"),
        ("sm_120a", nvfp4(), "masked", FEW),
        ("sm_120a", microscaled("e3m2", "e2m1"), "offsets", MANY),
        ("sm_120a", FP8, "dense", FEW),
        ("sm_100a", nvfp4(), "masked", MANY),
        ("sm_100a", microscaled("e3m2", "e2m1"), "offsets", MANY),
        ("sm_100a", microscaled("e2m1", "e4m3"), "dense", MANY + ", multicast_b = true"),
        ("sm_100a", {"a": operand(768, "f32"), "b": operand(768, "f32")}, "dense", FEW),
    ],
)
def test_a_norm_and_quantising(device, arch, recipe, layout, schedule):
    f = fusion(arch, recipe, layout, k=768)
    wide = f"tensor<{f.rows}x768xf32>"
    before = "%y = fuse.convert %x : !x -> !wide" + normalising("%y", "%z", wide, "!row", f.rank) + f.quantising("%z")
    f.compile(device, "%x: !x, %gain: tensor<768xf32>", before, schedule=schedule)
    x, gain = small_integers((*f.live.shape, 768)), normal(3, 768, "f32", spread=30)
    f.expect_quantised(normalised(x, gain))
    x[~f.live] = np.nan
    f.check(x=place(x, "bf16"), gain=gain)
    if schedule:
        f.check(x=place(x, "bf16", step=2, shift=1), gain=gain)


@pytest.mark.parametrize("arch", ["sm_90a", "sm_100a", "sm_120a"])
def test_gathering_rows_that_are_normalised_first(device, arch):
    """The norm is of the table's rows. A static scale is broadcast, and k ends inside a stage."""
    f = fusion(arch, {"a": operand(160, "f32"), "b": FP8["b"]}, "offsets", k=160)
    table, codes = f"tensor<{TABLE_ROWS}x160xf32>", f"tensor<{TABLE_ROWS}x160xf8E4M3FN>"
    before = f"""{normalising("%table", "%z", table, f"tensor<{TABLE_ROWS}xf32>", 1)}
      %codes = fuse.convert %z : {table} -> {codes}
      %a = fuse.gather %codes[%ids] : {codes}, !ids -> !a
      %a_scale = fuse.broadcast %scale : f32 -> !sa"""
    f.compile(device, f"%ids: !ids, %table: {table}, %gain: tensor<160xf32>, %scale: f32", before, schedule=FEW)
    x, gain, ids = small_integers((TABLE_ROWS, 160)), normal(3, 160, "f32", spread=30), f.draw_ids()
    f.product.codes["a"] = gathered(normalised(x, gain).astype(DTYPES["e4m3"]), ids)
    f.product.scales["a"][...] = 0.75
    f.check(ids=ids, table=place(x), gain=gain, scale=0.75)


@pytest.mark.parametrize(("arch", "recipe"), [("sm_90a", FP8), ("sm_100a", MX), ("sm_120a", MX)])
def test_converted_weights_and_scales(device, arch, recipe):
    f = fusion(arch, recipe, "offsets", k=160)
    weights, scales = (f"tensor<{'x'.join(map(str, x['b'].shape))}xbf16>" for x in (f.product.codes, f.product.scales))
    before = f"%b = fuse.convert %w : {weights} -> !b\n%b_scale = fuse.convert %s : {scales} -> !sb"
    f.compile(device, f"%w: {weights}, %s: {scales}", before, schedule=MANY)
    w = normal(4, f.product.codes["b"].shape, "bf16")
    exponents = np.random.default_rng(5).integers(120, 130, f.product.scales["b"].shape, np.uint8)
    s = place(2.0 ** (exponents - 127.0), "bf16")
    f.product.codes["b"] = w.astype(DTYPES["e4m3"])
    f.product.scales["b"] = exponents if recipe is MX else s.astype(np.float32)
    f.check(w=w, s=s)


@pytest.mark.parametrize(
    ("arch", "layout", "schedule"),
    [
        ("sm_90a", "dense", MANY),
        ("sm_90a", "offsets", FEW + ", split_k = 2"),
        ("sm_120a", "contiguous", FEW),
        ("sm_100a", "offsets", PAIR),
    ],
)
def test_lookups_and_indexed_stores(device, arch, layout, schedule):
    """Each row is weighted and gets a bias by its id. It goes to two places, and to its own if its id is odd."""
    f = fusion(arch, FP8, layout)
    after = f"""
      %weight = fuse.gather %weights[%ids] : tensor<{TABLE_ROWS}xf32>, !ids -> !row
      %each = fuse.broadcast %weight dims [0] : !row -> !p
      %weighted = arith.mulf %p, %each : !p
      %bias = fuse.gather %biases[%ids] : tensor<{TABLE_ROWS}x40xf32>, !ids -> !p
      %y = arith.addf %weighted, %bias : !p
      %spread = fuse.scatter %y[%places] rows "T*3" : !p, tensor<?x2xi32>
      %odd = arith.trunci %ids : !ids to tensor<?xi1>
      %some = fuse.write_if %odd, %y : tensor<?xi1>, !p"""
    tables = f"%weights: tensor<{TABLE_ROWS}xf32>, %biases: tensor<{TABLE_ROWS}x40xf32>"
    ports = f"%ids: !ids, %places: tensor<?x2xi32>, {tables}"
    f.compile(device, ports, "", after, "%spread, %some : !p, !p", 'spread: !p {dims = ["T*3"]}, some: !p', schedule)
    rows, ids = len(f.live), f.draw_ids()
    weights, biases = normal(6, TABLE_ROWS, "f32"), normal(7, (TABLE_ROWS, 40), "f32")
    places = np.random.default_rng(8).permutation(np.arange(-2, 3 * rows + 2))[: 2 * rows].reshape(rows, 2)
    spread, some = blank((3 * rows, 40), "f32"), blank((rows, 40), "f32")
    f.run(ids=ids, places=place(places, "i32"), weights=weights, biases=biases, spread=spread, some=some)

    want = np.zeros((rows, 40))
    want[f.live] = f.product.exact()
    tolerance = 2e-3 * np.abs(want).max() * np.abs(weights).max()
    want = want * gathered(weights, ids)[:, None] + gathered(biases, ids)
    is_odd, sent = f.live & (ids % 2 == 1), f.live[:, None] & (places >= 0) & (places < 3 * rows)
    np.testing.assert_allclose(some[is_odd], want[is_odd], rtol=0, atol=tolerance)
    np.testing.assert_allclose(spread[places[sent]], want[np.nonzero(sent)[0]], rtol=0, atol=tolerance)
    assert_unwritten(some[~is_odd])
    assert_unwritten(np.delete(spread, places[sent], axis=0))
