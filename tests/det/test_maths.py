import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmikl.det.distances import centred_logit_error
from mmikl.det.methods.distillation import unbiased_background_loss, unbiased_distillation
from mmikl.det.methods.gm_pseudo import mixture_thresholds
from mmikl.det.methods.projection import project

seeds, strengths = st.integers(0, 10_000), st.floats(0, 1)


def projected(gradient, reference, strength):
    result = gradient.clone()
    project([result], [reference], strength)
    return result


def vectors(seed):
    return torch.randn(2, 3, generator=torch.Generator().manual_seed(seed), dtype=torch.float64).unbind()


def test_projection_on_a_worked_example():
    assert projected(torch.tensor([-5.0, 1]), torch.tensor([2.0, 0]), 0.6).tolist() == pytest.approx([-2, 1])


@given(seeds, strengths)
def test_the_projected_gradient_never_opposes_the_original(seed, strength):
    gradient, reference = vectors(seed)
    assert projected(gradient, reference, strength) @ gradient >= 0


@given(seeds, strengths, st.sampled_from([1e-30, 1, 1e30]))
def test_a_conflict_shrinks_by_lambda_at_any_scale_and_an_agreement_stays(seed, strength, scale):
    gradient, reference = (vector.float() for vector in vectors(seed))
    before = float(gradient @ reference)
    after = float(projected(gradient, scale * reference, strength) @ reference)
    assert after == pytest.approx((1 - strength) * before if before < 0 else before, abs=1e-5)


@pytest.mark.parametrize(("reference", "strength"), [([1, 1], 0), ([0, 0], 1), ([math.inf, 1], 1), ([math.nan, 1], 1)])
def test_no_strength_and_a_zero_or_infinite_reference_change_nothing(reference, strength):
    assert projected(torch.tensor([-1.0, -2]), torch.tensor(reference, dtype=torch.float), strength).tolist() == [
        -1,
        -2,
    ]


def test_tensors_that_are_projected_together_can_cancel_a_conflict():
    gradients = [torch.tensor([-1.0]), torch.tensor([3.0])]
    project(gradients, [torch.ones(1), torch.ones(1)], 1)
    assert torch.cat(gradients).tolist() == [-1, 3]


def test_thresholds_from_two_clusters():
    """The means are 0.2 and 0.9, and the shared deviation is 0.05."""
    scores = [0.15, 0.25] * 30 + [0.85, 0.95] * 10
    assert mixture_thresholds(scores, alpha=2) == pytest.approx((0.55, 0.8), abs=1e-3)
    assert mixture_thresholds(scores, alpha=1, low="margin") == pytest.approx((0.25, 0.85), abs=1e-3)
    assert mixture_thresholds(scores, alpha=10) == pytest.approx((0.55, 0.55), abs=1e-3)
    assert mixture_thresholds([], 1) == mixture_thresholds([0.9] * 5, 1) == (0.5, 0.5)


def test_the_distillation_losses_on_a_worked_example():
    """The columns are one old class, one new class and the background."""
    student, teacher = torch.tensor([[0.2, 0.5, 0.3]]).log(), torch.tensor([[0.4, 0.6]]).log()
    assert unbiased_background_loss(student, 1).item() == pytest.approx(-math.log(0.5))
    assert unbiased_distillation(student, teacher).item() == pytest.approx(
        -(0.4 * math.log(0.2) + 0.6 * math.log(0.8)) / 2
    )
    assert (
        centred_logit_error(torch.tensor([[5.0, 99, 1]]), torch.tensor([[1.0, 3]])).item() == 9
    )  # (2, -2) and (-1, 1)
