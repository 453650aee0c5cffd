import numpy as np

from raycert.maths import remembered


def test_a_result_is_never_that_of_other_arguments_in_the_same_slot(monkeypatch):
    monkeypatch.setattr(remembered, "SLOTS", 7)
    rng, computed = np.random.default_rng(0), []

    def spelled(k, n, alpha):
        computed.append(len(k))
        return 100 * k + 10 * n + alpha

    function = remembered.Remembered(spelled)
    for _ in range(300):
        k, n, alpha = rng.integers(0, 8, (2, 2)), rng.integers(0, 8, 2), rng.integers(0, 9) / 16
        assert function(k, n, alpha).tolist() == (100 * k + 10 * n + alpha).tolist()
    computed.clear()
    assert [function(9, 9, 0.5), function(9, 9, 0.5)] == [990.5, 990.5]
    assert computed == [1]
