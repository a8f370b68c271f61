"""Copies, pickles, and closing while something still refers to what is closed."""

import copy
import gc
import pickle
import threading

import numpy as np
import pytest
import warpsmith
from warpsmith import simulator

X = np.ones((2, 8), np.float32)


@pytest.fixture(scope="module")
def collective():
    entry = {"op": "allreduce_rmsnorm", "hidden": 8, "dtype": "f16", "world": 2, "transport": "peer"}
    with warpsmith.compile(entry | {"mode": "high_throughput"}, "sm_90a") as bundle:
        yield bundle["allreduce_rmsnorm"]


@pytest.fixture
def memory(collective):
    return simulator.SymmetricMemory(2, warpsmith.Workspace.size([collective], 1))


@pytest.fixture
def workspace(collective, memory):
    made = warpsmith.Workspace(
        [collective], rank=0, peers=memory.peers, nbytes=memory.nbytes, max_tokens=1, device="sim"
    )
    yield made
    made.close()


def test_a_copy_is_the_same_object_and_a_pickle_is_refused(sample, workspace, memory):
    for each in (sample, sample["axpy"], workspace, memory, simulator.Stream()):
        assert copy.copy(each) is each
        assert copy.deepcopy({"held": each})["held"] is each
        with pytest.raises(warpsmith.PicklingError, match=f"a {type(each).__name__} cannot be pickled"):
            pickle.dumps(each)


def test_everything_on_a_closed_bundle_says_so(sample):
    kernel = copy.deepcopy(sample["axpy"])
    sample.close()
    sample.close()
    for use in (
        lambda: kernel.run(x=X),
        lambda: kernel(x=X, y=X.copy()),
        lambda: kernel.plan(x=X, y=X.copy()),
        lambda: sample.prepare("sim"),
        lambda: warpsmith.Workspace.size([kernel], 1),
    ):
        with pytest.raises(warpsmith.ArgumentError, match="the bundle has been closed"):
            use()


def test_everything_on_a_closed_workspace_says_so(collective, workspace):
    copy.copy(workspace).close()
    for use in (workspace.check, workspace.reset, lambda: collective(workspace=workspace)):
        with pytest.raises(warpsmith.ArgumentError, match="the workspace has been closed"):
            use()


def test_a_bundle_may_close_under_a_call_or_a_queued_launch(sample_path):
    x, stream = np.ones((512, 8), np.float32), simulator.Stream()
    for _ in range(20):
        bundle, started, outcomes = warpsmith.load(sample_path), threading.Event(), []

        def call_until_closed(kernel=bundle["axpy"], started=started, outcomes=outcomes):
            try:
                while True:
                    outcomes.append((kernel.run(x=x, alpha=3)["y"] == 3).all())
                    started.set()
            except warpsmith.ArgumentError as error:
                outcomes.append("closed" in str(error))

        thread = threading.Thread(target=call_until_closed)
        thread.start()
        assert started.wait(60)
        bundle.close()
        thread.join()
        assert all(outcomes)
    with warpsmith.load(sample_path) as bundle:
        y = bundle["axpy"].run(x=X, alpha=3, stream=stream.handle)["y"]
    gc.collect()
    simulator.synchronize()
    assert (y == 3).all()
