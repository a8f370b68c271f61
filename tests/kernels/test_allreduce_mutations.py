"""Takes one barrier, fence or check at a time out of the shipped PTX. The simulator must notice each."""

import re

import pytest
import warpsmith
from warpsmith import simulator

from tests.kernels.mutation import mutated
from tests.kernels.ranks import Ranks
from tests.kernels.test_allreduce import check
from tests.kernels.test_allreduce_faults import SMALL, run_after_a_producer, run_back_to_back, special_ranks

SEEDS = range(40)


def changing_calls(kernel, route, norm):
    ranks = Ranks("sim", [kernel], 8)
    run_back_to_back(ranks, kernel, SMALL, [(tokens, ranks.variants(kernel, route)[0]) for tokens in (8, 5, 8, 1, 8)])


def all_ones(kernel, route, norm):
    ranks = Ranks("sim", [kernel], 8)
    check(ranks, kernel, SMALL, special_ranks([0xFFFF]), variant=ranks.variants(kernel, route)[0])


def after_a_producer(kernel, route, norm):
    ranks = Ranks("sim", [kernel], 8)
    run_after_a_producer(ranks, kernel, norm, ranks.variants(kernel, route)[0])


def nth(index, change):
    """Changes only one match of each entry point, counted from 0."""

    def counted(match):
        earlier = match.string[match.string.rfind(b".entry", 0, match.start()) : match.start()]
        return match.expand(change) if len(match.re.findall(earlier)) == index else match[0]

    return counted


RELEASE, ACQUIRE = rb"st\.release\.sys", rb"ld\.acquire\.sys"
# A block that waits for its own flag does not wait.
SKIP_BARRIER = (
    rb"st\.release\.sys\.global\.b64 \[%rd\d+\+1024\], (%rd\d+);((?s:.*?))ld\.acquire\.sys\.global\.b64 (%rd\d+), .*?;",
    rb"\2mov.b64 \3, \1;",
)
BARRIER_MUTATIONS = {
    "no first barrier": (SKIP_BARRIER[0], nth(0, SKIP_BARRIER[1])),
    "no second barrier": (SKIP_BARRIER[0], nth(1, SKIP_BARRIER[1])),
    "no first release": (RELEASE, nth(0, b"st.relaxed.sys")),
    "no second release": (RELEASE, nth(1, b"st.relaxed.sys")),
    "no first acquire": (ACQUIRE, nth(0, b"ld.relaxed.sys")),
    "no second acquire": (ACQUIRE, nth(1, b"ld.relaxed.sys")),
    "release at .gpu": (RELEASE, b"st.release.gpu"),
    "acquire at .gpu": (ACQUIRE, b"ld.acquire.gpu"),
}
LAMPORT_MUTATIONS = {
    "no clearing": (rb"(?:@%p\d+ )?st\.global\.v4\.b32 \[[^]]*\], \{(%r\d+|0), \1, \1, \1\};", b""),
    "one generation": (rb"red\.relaxed\.gpu\.global\.add\.u64 (\[.*?\]), %rd\d+;", rb"red.global.add.u64 \1, 0;"),
}
ALIAS_FENCE = rb"fence\.proxy\.alias;"
# What the oracle says of a stale value, and the runtime of a wait that nothing ends.
WRONG, TIMEOUT = r"^AssertionError: (\d+ wrong|\s*Arrays are not equal)", "^GroupError: .*timed out"
NO_ALIAS_FENCE = "^DeviceError: .*was written {}, and no fence.proxy.alias"
CASES = [
    *((name, "high_throughput_peer", changing_calls, *change, WRONG) for name, change in BARRIER_MUTATIONS.items()),
    ("no clearing", "one_shot_peer", changing_calls, *LAMPORT_MUTATIONS["no clearing"], WRONG),
    ("no clearing", "two_shot_multimem", changing_calls, *LAMPORT_MUTATIONS["no clearing"], WRONG),
    (
        "one generation",
        "one_shot_peer",
        changing_calls,
        *LAMPORT_MUTATIONS["one generation"],
        "two calls used one workspace",
    ),
    ("no cleaning", "two_shot_peer", all_ones, rb"(min\.u32\s+%r\d+, %r\d+), -2;", rb"\1, -1;", TIMEOUT),
    ("no wait", "two_shot_peer", after_a_producer, rb"griddepcontrol\.wait;", b"", WRONG),
    *(
        (name, "high_throughput_multimem", changing_calls, ALIAS_FENCE, nth(index, b""), NO_ALIAS_FENCE.format(how))
        for index, (name, how) in enumerate(
            {
                "no first alias fence": "by an ordinary store",
                "no second alias fence": "through a multicast address",
            }.items()
        )
    ),
]


@pytest.fixture(scope="module")
def folder(device, tmp_path_factory):
    if device.name != "sim":
        pytest.skip("only the simulator can show a missing fence")
    path = tmp_path_factory.mktemp("mutations")
    entries = [{"name": "k", "op": "allreduce_rmsnorm", **SMALL}, {"op": "add_rmsnorm", "hidden": 64, "dtype": "bf16"}]
    warpsmith.compile(entries, "sm_90a", path / "intact.wsb").close()
    return path


def mutate(folder, pattern, change):
    intact = (folder / "intact.wsb").read_bytes()
    mutant = mutated(intact, pattern, change)
    assert mutant != intact
    (folder / "mutant.wsb").write_bytes(mutant)
    return folder / "mutant.wsb"


def failures(path, scenario, route, seeds):
    """Each seed that fails, with its error."""
    with warpsmith.load(path) as bundle:
        bundle.prepare("sim")
        for seed in seeds:
            simulator.seed(seed)
            try:
                scenario(bundle["k"], route, bundle["add_rmsnorm"])
            except (AssertionError, warpsmith.Error) as error:
                yield seed, f"{type(error).__name__}: {error}"


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}-{case[1]}")
def test_the_mutant_fails_where_the_original_passes(folder, case):
    _, route, scenario, pattern, change, expected = case
    found = failures(mutate(folder, pattern, change), scenario, route, SEEDS)
    seed = next((seed for seed, message in found if re.search(expected, message)), None)
    assert seed is not None
    assert list(failures(folder / "intact.wsb", scenario, route, [seed])) == []
