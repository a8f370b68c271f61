"""Compiles and runs the cases that the command line chooses."""

from __future__ import annotations

import argparse
import functools
import json
import re
import runpy
from typing import Any

from benchmarks.baseline import Speedups
from benchmarks.results import Row, peer_times, read_rows, write_rows
from benchmarks.suite import Call, Case, Spec, Suite, Workload
from tests.kernels.bundle_folder import BundleFolder


class Runner:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._bundles = BundleFolder(options.bundles, prebuilt=options.command == "run")
        self._baseline = options.baseline and BundleFolder(options.baseline, prebuilt=True)
        self._extras = json.loads(options.extra.read_text()) if options.extra else []

    def compile(self, suite: Suite) -> None:
        for case in self._chosen(suite):
            for spec in (case.spec, *case.other_specs, *self._extra_specs(case).values()):
                self._kernel(spec, case.arch)

    def run(self, name: str, suite: Suite) -> bool:
        """Replaces the rows of the chosen cases. Returns whether every result was right."""
        from benchmarks import measure

        plug_ins = [runpy.run_path(str(path))["peers"] for path in self._options.peers]
        path = self._options.results / f"{name}.json"
        rows, sweeps, all_right = read_rows(path), [], True
        speedups = Speedups()
        for case in self._chosen(suite):
            measure.release_memory()
            workload = case.prepare(*map(self._kernel, case.other_specs))
            times = {label: _try_timing(kernel, workload) for label, kernel in self._candidates(case).items()}
            all_right &= all(isinstance(us, float) for us in times.values())
            row: Row = {"case": case.name, "gpu": measure.gpu_name(), "us": times.pop("")}
            row["peers"] = measure.time_peers(case.name, workload, plug_ins)
            print(f"{case.name}: {row['us']} us; peers {peer_times(row)}", flush=True)
            if self._baseline:
                print(f"    {self._against_baseline(case, workload, speedups)}", flush=True)
            rows.pop(case.name, None)
            if isinstance(row["us"], float):
                rows[case.name] = row
            write_rows(path, [rows[each.name] for each in suite.cases if each.name in rows])
            if times:
                print(*(f"    {us}  {label}" for label, us in times.items()), sep="\n")
                sweeps.append(row | {"candidates": times})
                write_rows(self._options.results / "sweeps" / path.name, sweeps)
        if self._baseline:
            print(f"{name}: {speedups.summary()}")
        return all_right

    def _against_baseline(self, case: Case, workload: Workload, speedups: Speedups) -> str:
        import warpsmith

        try:
            earlier = functools.partial(self._baseline.kernel(case.spec, case.arch or self._options.arch), pdl=False)
        except (OSError, warpsmith.Error) as error:
            return f"no baseline: {error}"
        return speedups.measure(
            case.name, self._kernel(case.spec, case.arch), earlier, lambda call: _try_timing(call, workload)
        )

    def _chosen(self, suite: Suite) -> list[Case]:
        return [case for case in suite.cases if re.search(self._options.only, case.name)]

    def _kernel(self, spec: Spec, arch: str = "") -> functools.partial[Any]:
        """With PDL off, since the peers' calls do not overlap either."""
        return functools.partial(self._bundles.kernel(spec, arch or self._options.arch), pdl=False)

    def _extra_specs(self, case: Case) -> dict[str, Spec]:
        matching = [extra["keys"] for extra in self._extras if re.search(extra["cases"], case.name)]
        return {json.dumps(keys): case.spec | keys for keys in matching}

    def _candidates(self, case: Case) -> dict[str, Call]:
        """The kernel as a user calls it, under the empty label, and whatever else was asked for."""
        kernel = self._kernel(case.spec, case.arch)
        candidates: dict[str, Call] = {"": kernel}
        candidates |= {label: self._kernel(spec, case.arch) for label, spec in self._extra_specs(case).items()}
        variants = self._bundles.kernel(case.spec, case.arch or self._options.arch).variants
        for index, variant in enumerate(variants if self._options.variants else ()):
            candidates[f"variant {index}: {variant.name}"] = functools.partial(kernel, variant=index)
        return candidates


def _try_timing(kernel: Call, workload: Workload) -> float | str:
    """A wrong result has no time, and does not stop the other cases."""
    import warpsmith

    from benchmarks import measure

    try:
        return measure.time_kernel(kernel, workload)
    except (AssertionError, warpsmith.Error) as error:
        return f"FAILED: {' '.join(str(error).split())[:300]}"
