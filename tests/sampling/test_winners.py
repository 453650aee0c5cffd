"""The quick way through wide logits finds what NumPy's plain sort does."""

import numpy as np
import pytest
import torch

from raycert.sampling.winners import NON_FINITE, votes_and_contenders


@pytest.mark.parametrize("classes", [2, 511, 512, 1000, 20_000])
@pytest.mark.parametrize("distinct", [3, 1000, 10**6])
def test_the_winner_is_the_first_of_the_best_and_the_runner_up_is_kept(classes, distinct):
    logits = np.random.default_rng(0).integers(-distinct, 0, (60, classes)).astype(np.float32)
    logits[0, -1], logits[1, -2:], logits[2, [0, -1]] = 1, 1, 1
    votes, contenders = votes_and_contenders(torch.from_numpy(logits.copy()))
    assert votes.tolist() == logits.argmax(1).tolist()
    assert np.array_equal(np.sort(contenders.numpy())[:, -2:], np.sort(logits)[:, -2:])


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_one_non_finite_logit_among_many_spoils_its_own_vote(value):
    logits = torch.eye(3, 1000)
    logits[1, 700] = value
    assert votes_and_contenders(logits)[0].tolist() == [0, NON_FINITE, 2]


def test_logits_whose_sum_overflows_still_vote():
    logits = torch.full((1, 1000), -3e38).index_fill(1, torch.tensor(800), 0)
    assert votes_and_contenders(logits)[0].tolist() == [800]
