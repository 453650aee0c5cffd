import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from scipy import stats

import raycert
from raycert.maths import prediction
from raycert.serving import procedures
from raycert.store.schemas import StageRow

X = torch.tensor([[0.4, 0.0], [-0.2, 9.0], [0.0, 0.0]])


class Sign:
    """Class 1 where the first coordinate is positive. It counts the rows that it is shown."""

    rows = 0

    def __call__(self, x):
        self.rows += len(x)
        self.last = x.clone()
        return torch.stack([-x[:, 0], x[:, 0]], 1) + 1


def test_a_warm_prediction_costs_its_own_draws():
    g = raycert.Smoothed(model := Sign(), scale=0.1, seed=0)
    g.predict(X[:1])
    model.rows = 0
    assert g.predict(X[:2], n=100).tolist() == [1, 0]
    assert model.rows == 200


def test_one_call_to_the_function_tunes_no_more_than_it_needs():
    raycert.predict(model := Sign(), X[:1], scale=0.1, n=100, seed=0)
    assert 100 < model.rows < 500


def test_stopping_early_spends_little_on_a_clear_winner():
    g = raycert.Smoothed(model := Sign(), scale=0.1, seed=0)
    assert g.predict(X, n=1000, stop_early=True).tolist() == [1, 0, -1]
    model.rows = 0
    g.predict(X[:1], n=1000, stop_early=True)
    assert model.rows < 20


@pytest.mark.parametrize(("n", "alpha"), [(11, 1e-3), (100, 0.1), (10**6, 1e-9)])
def test_the_looks_spend_alpha_and_end_at_n(n, alpha):
    draws, alphas = zip(*prediction.looks(n, alpha), strict=True)
    assert (draws[-1], sum(alphas)) == (n, pytest.approx(alpha))
    assert list(draws) == sorted(set(draws))


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.34, 0.33, 0.33], [0.25] * 4])
def test_stopping_early_errs_within_alpha_at_a_tie(shares):
    """Class 0 is g's, so every other answer is an error."""
    generator, alpha, trials = np.random.default_rng(0), 0.2, 1500

    def draw(pieces):
        classes = list(range(len(shares)))
        counts = generator.multinomial(pieces[0].draws, shares, len(pieces)).tolist()
        pairs = zip(pieces, counts, strict=True)
        return [
            StageRow("", p.example, p.stage, 0, p.draws, classes, c, "", 0, "") for p, c in pairs
        ]

    found = procedures.predicted(draw, trials, prediction.looks(300, alpha))
    assert 0 < (found > 0).sum() <= alpha * trials


@pytest.mark.parametrize(("alpha", "fewest"), [(0.001, 11), (0.05, 6), (2**-10, 12)])
def test_too_few_draws_get_a_warning_that_says_how_many_would_do(alpha, fewest):
    g = raycert.Smoothed(Sign(), scale=0.01, alpha=alpha)
    with pytest.warns(UserWarning, match=f"use n={fewest} or more"):
        assert g.predict(X[:1], n=fewest - 1).tolist() == [-1]
    assert g.predict(X[:1], n=fewest).tolist() == g.predict(X[:1], fewest, stop_early=True) == [1]


def test_one_radius_is_answered_from_few_draws_and_never_overstated():
    g = raycert.Smoothed(model := Sign(), scale=0.5, seed=0)
    g.predict(X[:1])
    model.rows = 0
    found = g.certify(X, radius=0.25)
    radii = found["radius"].to_numpy()
    assert (radii > 0.25).tolist() == [True, False, False]
    assert (radii <= X[:, 0].abs().numpy()).all()
    assert found["prediction"][0].as_py() == 1
    assert model.rows < 20_000  # of 300,300
    with pytest.warns(UserWarning, match="out of reach"):
        g.certify(X, n=100, radius=2)


def test_certifying_without_a_label_is_false_within_alpha():
    """On the boundary every radius is false, and a class chosen on the same votes would show."""
    g = raycert.Smoothed(Sign(), scale=1, alpha=0.1, seed=0)
    false = (g.certify(torch.zeros(1000, 2), n=200, radius=0)["radius"].to_numpy() > 0).sum()
    assert false > 0
    assert stats.binomtest(int(false), 1000, 0.1, alternative="greater").pvalue > 0.01


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.astype("f8") @ np.array([[-1, 1], [0, 0]]),
        lambda x: np.eye(2)[(np.asarray(x)[:, 0] > 0).astype(int)],
        lambda x: {"logits": x[:, :1] * torch.tensor([-1, 1])},
    ],
    ids=["takes arrays only", "gives hard votes", "gives a dict"],
)
def test_any_function_of_a_batch_will_do(function):
    assert raycert.Smoothed(function, scale=0.1, seed=0).predict(X).tolist() == [1, 0, -1]


def test_the_callers_model_and_torchs_state_are_left_alone():
    model = torch.nn.Sequential(torch.nn.BatchNorm1d(2), torch.nn.Dropout(), torch.nn.Linear(2, 3))
    before = {name: value.clone() for name, value in model.state_dict().items()}
    state = torch.get_rng_state(), torch.get_num_threads()
    g = raycert.Smoothed(model, scale=0.1)
    g.predict(X), g.certify(X, n=100)
    g.evaluate(torch.utils.data.DataLoader([(x, 0) for x in X], shuffle=True), n=100)
    assert torch.equal(state[0], torch.get_rng_state())
    assert (state[1], torch.is_grad_enabled()) == (torch.get_num_threads(), True)
    assert model.training
    assert all(parameter.requires_grad for parameter in model.parameters())
    assert all(torch.equal(value, before[name]) for name, value in model.state_dict().items())


def test_threads_get_the_answers_that_they_would_get_alone():
    g = raycert.Smoothed(Sign(), scale=0.5, seed=0)
    inputs = [X * factor for factor in np.linspace(-1, 1, 24).tolist()]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda x: g.certify(x, n=3000), inputs))
    assert together == [g.certify(x, n=3000) for x in inputs]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.unseeded
def test_forked_servers_share_no_noise():
    g = raycert.Smoothed(model := Sign(), scale=1)
    g.predict(X[:1])
    context = multiprocessing.get_context("fork")
    seen = context.SimpleQueue()

    def serve():
        torch.manual_seed(0), np.random.seed(0)
        g.predict(X[:1])
        seen.put(tuple(model.last[0].tolist()))

    for process in [context.Process(target=serve) for _ in range(3)]:
        process.start(), process.join(60)
        assert process.exitcode == 0
    assert len({seen.get() for _ in range(3)}) == 3


def test_exact_noise_rounds_its_inputs_first():
    g = raycert.Smoothed(model := Sign(), scale=0.5, levels=255, seed=0)
    on_grid = torch.tensor([[40, 7]]) / 255
    with pytest.warns(UserWarning, match="off the grid"):
        assert g.certify(on_grid + 0.001, n=500)["p_lower"] == g.certify(on_grid, n=500)["p_lower"]
    assert torch.equal(model.last, (model.last * 255).round() / 255)


def test_splitting_noise_is_one_certain_classifier_in_every_process():
    def darker(x):
        return torch.stack([x.mean(1), 1 - x.mean(1)], 1)

    x = torch.tensor([[10, 30], [250, 200], [127, 128]]) / 255
    first, second = (raycert.Smoothed(darker, scale=0.5, measure="split") for _ in range(2))
    found = first.certify(x)
    assert found == second.certify(x, n=7, radius=0.1)
    assert found["prediction"].to_pylist() == first.predict(x, n=1).tolist()
    assert found["prediction"].to_pylist()[:2] == [1, 0]
    assert 0 < found["radius"][0].as_py() <= (255 - 40) / 255


def test_several_norms_are_refused_where_one_is_needed():
    with pytest.raises(raycert.InputError, match="one norm"):
        raycert.certify(Sign(), X, scale=1, norm=["l1", "l2"])


@pytest.mark.parametrize(("measure", "norm"), [("gaussian", 2), ("gaussian", "inf"), ("split", 1)])
@pytest.mark.parametrize("radius", [None, 0.01])
def test_a_radius_off_the_grid_holds_for_the_input_as_given(measure, norm, radius):
    def above_middle(x):
        return torch.stack([0.5 - x[:, 0], x[:, 0] - 0.5], 1)

    g = raycert.Smoothed(above_middle, scale=0.3, measure=measure, levels=7, seed=0)
    x = np.linspace(0.001, 0.999, 40, dtype="f4")[:, None]
    with pytest.warns(UserWarning, match="off the grid"):
        found = g.certify(x, n=2000, norm=f"l{norm}", radius=radius)["radius"].to_numpy()
    # Any input past 0.5 rounds to the other side.
    assert found.max() > 0.01
    assert (found <= np.abs(x[:, 0] - 0.5)).all()
    with pytest.raises(raycert.InputError, match="does not suit"):
        g.evaluate((x, np.zeros(40, int)))
    with pytest.raises(raycert.InputError, match="infinity"):
        g.predict([[np.inf]])


def test_an_exact_certificate_does_not_outlive_a_few_moved_votes(tmp_path):
    def stored_radius(limit):
        def brighter(x):
            return torch.stack([x[:, 0] <= limit, x[:, 0] > limit], 1).float()

        g = raycert.Smoothed(brighter, scale=0.5, measure="split")
        run = g.evaluate((torch.full((1, 1), 0.2), [0]), output=tmp_path / "run")
        return run.certificates["radius"][0], g.certify([[0.2]])["radius"][0]

    before, after = stored_radius(0.56), stored_radius(0.552)
    assert before[0] == before[1] != after[1] == after[0]
