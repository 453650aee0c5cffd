import mpmath
import pytest

from raycert.attack.findings import most_explained


def tail(broken, examples, rate):
    rate = mpmath.mpf(rate)
    return 1 - sum(
        mpmath.binomial(examples, k) * rate**k * (1 - rate) ** (examples - k) for k in range(broken)
    )


@pytest.mark.parametrize("cells", [1, 3, 100])
@pytest.mark.parametrize("alpha", [1e-9, 0.001, 0.05, 0.4])
@pytest.mark.parametrize("examples", [1, 7, 50, 400])
def test_the_limit_is_a_binomial_test_that_counts_the_confirmations_error(examples, alpha, cells):
    most, rate = most_explained(examples, alpha, cells), 1.1 * alpha
    assert tail(most + 1, examples, rate) <= 0.01 / cells < tail(most, examples, rate)
