"""The tuner keeps a rewrite only if it is right, faster and worth its cost.

A pretend clock stands in for the real one, and each pretend rewrite says what its passes cost.
"""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from raycert.maths.measures import Gaussian
from raycert.sampling import experience, timing, tuning
from raycert.sampling.crashes import Crashes
from raycert.sampling.rewrites.catalogue import AS_BUILT, REWRITES, Rewrite, allowed
from raycert.sampling.rewrites.check import Check
from raycert.sampling.sampler import Sampler
from raycert.sampling.torch_state import HALF_TYPES, computing_in
from raycert.sweep.sweep import Resources
from raycert.work import Piece
from tests.sampling.toys import Function, Residual, on_each_device, randomized, reader, votes

NOISE = Gaussian(1.0)
D = 2**11  # so that the first batch has 64 rows


@pytest.fixture
def bench(monkeypatch):
    class Bench:
        def __init__(self):
            self.now, self.waited, self.built = 0.0, 0.0, []

        def costing(self, seconds, function=lambda x: x):
            def forward(x):
                self.now += seconds(len(x))
                return function(x)

            return forward

        def offer(self, unproven=(), **forwards):
            def rewrite(name, forward):
                def build(*_):
                    self.built.append(name)
                    return forward

                return Rewrite(name, 10, build, is_proven=name not in unproven)

            monkeypatch.setitem(REWRITES, "cpu", [rewrite(*item) for item in forwards.items()])

        def tuned(self, draws_ahead=10**7, function=lambda x: x, **options):
            model = Function(self.costing(lambda rows: 1e-3 * rows, function))
            sampler = Sampler(model, (D,), **options)
            sampler.tune(torch.zeros(D), NOISE, draws_ahead)
            return sampler

    bench = Bench()
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: bench.now))
    monkeypatch.setattr(timing, "_nanoseconds_waited", lambda: round(bench.waited * 1e9))
    return bench


def quick(rows):
    return 5e-4 * rows


def test_the_fastest_rewrite_wins(bench):
    slow, fair = bench.costing(lambda rows: 2e-3 * rows), bench.costing(lambda rows: 7e-4 * rows)
    bench.offer(slow=slow, quick=bench.costing(quick), fair=fair)
    engine = bench.tuned().engine
    assert (engine.name, engine.pace.draws_per_second) == ("quick", pytest.approx(2000))


def test_a_few_labels_vouch_for_no_rewrite(bench):
    def labels(x):
        return (x == x.amax(1, keepdim=True)) + 0 * x

    bench.offer(quick=bench.costing(quick, labels))
    assert not bench.tuned(function=labels).engine.is_rewritten


def test_a_busy_moment_does_not_hand_the_win_to_a_slower_rewrite(bench):
    busy_at_first = bench.costing(lambda rows: quick(rows) * (1 if "fair" in bench.built else 1.5))
    bench.offer(quick=busy_at_first, fair=bench.costing(lambda rows: 6e-4 * rows))
    assert bench.tuned().engine.name == "quick"


@pytest.mark.parametrize("first_lead", [0.85, 0.65, 0.55])
@pytest.mark.parametrize("batch_size", [256, None])
def test_a_busy_moment_does_not_cost_a_faster_rewrite_its_win(bench, first_lead, batch_size):
    slowing = iter([2 / first_lead] * 2)
    bench.offer(quick=bench.costing(lambda rows: quick(rows) * next(slowing, 1)))
    for _ in ("timed", "remembered"):
        engine = bench.tuned(batch_size=batch_size).engine
        assert (engine.name, engine.pace.draws_per_second) == ("quick", pytest.approx(2000))


def test_a_busy_moment_does_not_cost_a_rewrite_its_search_for_a_batch_size(bench):
    slowed = iter([0.064 / 0.55] * 2)
    bench.offer(quick=bench.costing(lambda rows: next(slowed, 0.02 + 2e-4 * rows)))
    assert bench.tuned().engine.pace.batch_size == 2048


def test_a_machine_that_grows_faster_does_not_grow_a_long_batch(bench):
    bench.offer(quick=bench.costing(lambda rows: quick(rows) * 0.95 ** np.log2(rows)))
    assert bench.tuned().engine.pace.batch_size == 1024  # the last to take under half a second


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x * 1.001,
        lambda x: x.nan_to_num(),
        lambda x: x[:, :-1],
        lambda x: x if len(x) == 64 else -x,
        lambda x: x if len(x) < 64 else x.flip(0),
        lambda x: 1 / 0,
    ],
    ids=["inexact", "hides NaN", "shape", "short batch", "full batch", "raises"],
)
def test_a_faulty_rewrite_is_dropped(bench, fault):
    bench.offer(faulty=bench.costing(quick, fault))
    engine = bench.tuned().engine
    assert (engine.name, bench.built) == ("as built", ["faulty"])
    assert engine.setback.startswith(("'faulty' gave other logits", "'faulty' failed at"))


def test_one_bad_timing_does_not_end_the_search_for_a_larger_batch(bench):
    seconds = {64: 0.04, 128: 0.09, 256: 0.05}
    bench.offer(quick=bench.costing(lambda rows: seconds.get(rows, 1e-3 * rows)))
    assert bench.tuned().engine.pace.batch_size == 256


def test_the_batch_is_tuned_for_a_model_that_no_rewrite_could_be_held_to(bench):
    constant = bench.costing(lambda rows: max(0.05, 2e-4 * rows), torch.zeros_like)
    sampler = Sampler(Function(constant), (D,))
    sampler.tune(torch.zeros(D), NOISE, 10**6 // 2)
    assert (sampler.engine.name, sampler.engine.setback) == ("as built", None)
    assert sampler.engine.pace.batch_size > 64


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_masked_class_does_not_blunt_the_check(bench, precision):
    def masked(x):
        x = x.index_fill(1, torch.tensor(0), -1e9)
        return x.bfloat16() if torch.is_autocast_enabled("cpu") else x

    bench.offer(faulty=bench.costing(quick, lambda x: masked(x.flip(1))))
    assert bench.tuned(function=masked, precision=precision).engine.name == "as built"


@pytest.mark.parametrize("lead", [60, 600])
def test_a_confident_softmax_does_not_blunt_the_check(bench, lead):
    def confident(x):
        return (x + lead * torch.eye(1, D)).softmax(1)

    bench.offer(faulty=bench.costing(quick, lambda x: confident(-x)))
    assert bench.tuned(function=confident).engine.name == "as built"


@pytest.mark.parametrize("function", [lambda x: x + torch.rand_like(x), torch.log, lambda x: 0 * x])
def test_nothing_is_rewritten_while_there_is_nothing_to_hold_it_to(bench, function):
    bench.offer(quick=bench.costing(quick, function))
    assert bench.tuned(function=function, precision="bfloat16").engine.name == "as built"


def test_tuning_waits_for_work_that_repays_it(bench):
    bench.offer(quick=bench.costing(quick))
    sampler = bench.tuned(9000)
    assert bench.built == []
    assert bench.now < 0.2
    for _ in range(2):
        sampler.tune(torch.zeros(D), NOISE, 11_000)
    assert (sampler.engine.name, bench.built) == ("quick", ["quick"])


@pytest.mark.parametrize(("best", "given"), [(8, None), (512, None), (512, 100)])
def test_the_batch_size_is_measured_unless_given(bench, best, given):
    bench.offer(curved=bench.costing(lambda rows: 1e-5 * rows * (rows / best + best / rows)))
    engine = bench.tuned(batch_size=given).engine
    assert (engine.name, engine.pace.batch_size) == ("curved", given or best)


def test_the_search_stops_short_of_a_batch_that_does_not_fit(bench):
    def limited(x):
        return x if len(x) <= 256 else torch.empty(2**60, dtype=torch.uint8)

    bench.offer(limited=bench.costing(lambda rows: 0.01, limited))
    assert bench.tuned().engine.pace.batch_size == 256


def test_a_second_checkpoint_is_checked_but_not_timed(bench):
    bench.offer(fair=bench.costing(lambda rows: 7e-4 * rows), quick=bench.costing(quick))
    bench.tuned()
    first, bench.now, bench.built = bench.now, 0, []
    assert bench.tuned().engine.name == "quick"
    assert bench.built == ["quick"]
    assert bench.now < first / 3
    assert bench.tuned(function=torch.neg).engine.name == "as built"


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: {"batch_size": 8},
        lambda patch: {"draws_ahead": 10**9},
        lambda patch: patch.setattr(experience, "_LIFETIME", 0),
        lambda patch: patch.setattr(torch, "__version__", "9.0"),
        lambda patch: patch.setattr(torch, "get_num_threads", lambda: 99),
        lambda patch: patch.setattr(Function, "extra_repr", lambda _: "wider"),
    ],
    ids=["batch size", "a far longer run", "time", "torch", "threads", "architecture"],
)
def test_it_is_timed_again_after_a_change(bench, monkeypatch, change):
    bench.offer(slow=bench.costing(lambda rows: 2e-3 * rows))
    for _ in range(2):
        bench.tuned()
    assert bench.built == ["slow"]
    bench.tuned(**change(monkeypatch) or {})
    assert bench.built == ["slow", "slow"]


@pytest.mark.parametrize(
    "damage",
    [lambda text: text[:20], lambda text: text.replace('"batch_size":64', '"batch_size":0')],
)
def test_a_damaged_record_is_measured_again(bench, damage):
    bench.offer(quick=bench.costing(quick))
    expected = bench.tuned().engine.pace
    [file] = Path(torch.hub.get_dir()).rglob("*.json")
    whole = file.read_text()
    file.write_text(damage(whole))
    assert file.read_text() != whole
    assert bench.tuned().engine.pace == pytest.approx(expected)


def test_a_remembered_batch_that_no_longer_fits_is_searched_for_again(bench):
    def limited(x):
        return x if len(x) <= room else torch.empty(2**60, dtype=torch.uint8)

    bench.offer(limited=bench.costing(lambda rows: 0.01, limited))
    for room in (1024, 256, 1024):
        assert bench.tuned().engine.pace.batch_size == room


def test_a_cache_that_cannot_be_written_costs_nothing_else(bench, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "file"))
    bench.offer(quick=bench.costing(quick))
    assert bench.tuned().engine.name == "quick"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells the time spent waiting")
def test_waiting_for_a_core_is_not_held_against_a_rewrite(bench):
    def waits(x):
        bench.now += 1
        bench.waited += 1
        return x

    bench.offer(unlucky=bench.costing(quick, waits))
    assert bench.tuned().engine.name == "unlucky"


@pytest.mark.parametrize(
    ("setting", "name"), [("off", "as built"), ("safe", "fair"), ("all", "quick")]
)
def test_the_sweep_says_which_rewrites_may_be_tried(bench, setting, name):
    fair = bench.costing(lambda rows: 7e-4 * rows)
    bench.offer(fair=fair, quick=bench.costing(quick), unproven=["quick"])
    assert bench.tuned(tuning=setting).engine.name == name


def test_by_default_a_gpu_gets_only_what_has_run_on_one():
    names = [rewrite.name for rewrite in allowed(REWRITES["cuda"], Resources().tuning)]
    assert names == ["CUDA graph", "folded batch norm, CUDA graph", "as built"]


@pytest.mark.parametrize("typed", ["off", "OFF", False])
def test_off_may_be_typed_as_yaml_allows(typed):
    assert Resources(tuning=typed).tuning == "off"


@pytest.mark.parametrize(("stored", "expected"), [(None, "as_built"), ("folded", "folded")])
def test_a_cell_keeps_its_arithmetic_with_tuning_off(stored, expected):
    options = {"precision": "bfloat16", "arithmetic": stored, "tuning": "off"}
    sampler = Sampler(randomized(Residual()), (3, 8, 8), **options)
    sampler.tune(torch.rand(192), NOISE, 100)
    assert (sampler.arithmetic, sampler.engine.is_rewritten) == (expected, expected == "folded")


class Noted(Crashes):
    trial, crashed = None, ()

    def has_crashed(self, trial):
        return trial in self.crashed

    def note(self, trial):
        self.trial = trial


def ends(x):
    raise SystemExit


def test_a_rewrite_that_ended_a_worker_is_left_out_by_the_next(bench):
    crashes = Noted()
    bench.offer(fatal=ends, quick=bench.costing(quick))
    with pytest.raises(SystemExit):
        bench.tuned(crashes=crashes)
    crashes.crashed = [crashes.trial]
    assert (bench.tuned(crashes=crashes).engine.name, crashes.trial) == ("quick", None)


def test_a_reduced_precision_runs_as_built_once_folding_has_ended_a_worker(monkeypatch):
    def tuned():
        sampler = Sampler(randomized(Residual()), (3, 8, 8), precision="bfloat16", crashes=crashes)
        sampler.tune(torch.rand(192), NOISE, 100)
        return sampler

    crashes = Noted()
    assert (tuned().arithmetic, crashes.trial) == ("folded", None)
    monkeypatch.setitem(tuning.FIRST_FOLDED, "cpu", [Rewrite("fatal", 0, lambda *_: ends)])
    with pytest.raises(SystemExit):
        tuned()
    crashes.crashed = [crashes.trial]
    assert tuned().arithmetic == "as_built"


def test_later_workers_never_fold_in_a_way_that_failed_the_check(monkeypatch):
    def tuned(arithmetic):
        sampler = Sampler(model, (3, 8, 8), precision="bfloat16", arithmetic=arithmetic)
        sampler.tune(torch.rand(192), NOISE, 100)
        return sampler

    model = randomized(Residual())
    faulty = Rewrite("faulty", 0, lambda module, *_: lambda x: -module(x))
    monkeypatch.setitem(tuning.FIRST_FOLDED, "cpu", [faulty, *tuning.FIRST_FOLDED["cpu"]])
    first = tuned(None)
    assert tuned(first.arithmetic).engine.name == first.engine.name != "faulty"


@pytest.mark.slow
def test_tuning_and_threads_change_no_vote_on_the_cpu(monkeypatch):
    monkeypatch.setattr(tuning, "GAIN", 0)  # every rewrite is kept
    monkeypatch.setattr(tuning, "_SEARCH_SHARE", 0)
    read = reader(np.random.default_rng(0).random((2, 3, 8, 8)))
    pieces = [Piece(index, 1, 0, 3000) for index in range(2)]
    found, threads = {}, torch.get_num_threads()
    for index, rewrite in enumerate(REWRITES["cpu"]):
        monkeypatch.setitem(REWRITES, "cpu", [rewrite])
        sampler = Sampler(randomized(Residual()), (3, 8, 8), batch_size=31 * (index + 1))
        torch.set_num_threads(1 + index % 2)
        try:
            found[rewrite.name] = votes(sampler.sample(read, NOISE, 0, pieces, 10**8))
        finally:
            torch.set_num_threads(threads)
        assert sampler.engine.name == rewrite.name or not torch.backends.mkldnn.is_available()
    assert all(each == found[AS_BUILT.name] for each in found.values())
    assert len(found[AS_BUILT.name][pieces[0]]) > 1


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["float32", "tf32", "bfloat16", "float16"])
@pytest.mark.parametrize("rewrite", REWRITES["cuda"], ids=lambda rewrite: rewrite.name)
def test_every_gpu_rewrite_passes_the_check(rewrite, precision):
    model, noisy = randomized(Residual()).cuda(), torch.randn(32, 3, 8, 8, device="cuda")
    with torch.inference_mode(), computing_in(precision, noisy.device):
        forward = rewrite.build(model, HALF_TYPES.get(precision, torch.float32), noisy)
        assert Check(model, noisy[:8]).passes(rewrite.bind(forward, noisy), 32)


@on_each_device
def test_a_model_that_branches_on_its_input_runs_as_it_is(device):
    model = Function(lambda x: x if x.abs().max() < 1e6 else -x)
    sampler = Sampler(model, (4,), device=device, batch_size=64)
    piece = Piece(0, 0, 0, 100)
    sampled = sampler.sample(reader([[0, 0, 50, 0]]), NOISE, 0, [piece], 10**7)
    assert (sampler.engine.name, votes(sampled)) == ("as built", {piece: {2: 100}})
    assert torch.rand(2, device=device).isfinite().all()


@pytest.mark.gpu
def test_the_gpu_is_not_waited_for_between_batches():
    def waits(batches):
        pieces = [Piece(index, 0, 0, 32) for index in range(batches)]
        torch.cuda.set_sync_debug_mode("warn")
        try:
            with pytest.warns(UserWarning, match="synchroniz") as caught:
                sampler.sample(reader(np.zeros((batches, 3, 8, 8))), NOISE, 0, pieces, 0)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        return sum("called a synchronizing" in str(each.message) for each in caught)

    sampler = Sampler(randomized(Residual()), (3, 8, 8), device="cuda", batch_size=32)
    sampler.tune(torch.zeros(192, device="cuda"), NOISE, 10**7)
    assert "CUDA graph" in sampler.engine.name
    assert waits(400) == waits(2)
