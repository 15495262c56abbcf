"""Whitened updates."""

from types import SimpleNamespace

import pytest
import torch
from torch import nn

from mmikl.methods import Whiten
from mmikl.methods.whiten import whitening


def test_the_matrix_is_the_damped_inverse_square_root():
    """The moments have the eigenvalues 7 and 1 along the diagonals. Damping adds 2, half of their mean."""
    found, sums, differences = whitening(torch.tensor([[4.0, 3], [3, 4]]), 0.5), torch.ones(2), torch.tensor([1.0, -1])
    assert torch.allclose(found @ sums, sums / 3) and torch.allclose(found @ differences, differences / 3**0.5)


@pytest.mark.parametrize(("methods", "learns"), [([], False), ([Whiten(damping=1e-4)], True)])
def test_a_weak_direction_beside_a_strong_one_is_learned_only_with_it(methods, learns):
    torch.manual_seed(0)
    strong, weak = 10 + torch.randn(64, 1, 2, 2), 0.1 * torch.randn(64, 1, 2, 2)
    inputs, model = torch.cat([strong + weak, strong - weak], 1), nn.Sequential(nn.Conv2d(2, 1, 1, bias=False))
    nn.init.zeros_(model[0].weight)
    model.row_names = lambda labels: {"0.weight": ()}
    optimizer = torch.optim.AdamW(model.parameters(), 0.03, weight_decay=0.1)
    step = SimpleNamespace(model=model, device="cpu", batches=lambda: [inputs], losses=model)
    step.optim_wrapper = SimpleNamespace(optimizer=optimizer)
    for method in methods:
        method.prepare(step)
        optimizer.register_step_pre_hook(lambda *_, method=method: method.before_update(step))
        optimizer.register_step_post_hook(lambda *_, method=method: method.after_update(step))
    for _ in range(80):
        optimizer.zero_grad()
        loss = (model(inputs) - 10 * weak).square().mean()
        loss.backward()
        optimizer.step()
    assert loss.item() < 0.01 if learns else loss.item() > 0.3
