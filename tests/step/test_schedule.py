import pytest
import torch
from mmengine.registry import PARAM_SCHEDULERS

from mmikl.tasks.options import StepOptions
from mmikl.tasks.schedule import Schedule


def rates(schedule, epochs, iterations):
    """The rate at each scheduler step, with the defaults that a runner fills in."""
    config = schedule.config(epochs, iterations, amp=False)
    optimizer = torch.optim.SGD([torch.zeros(1)], config["optim_wrapper"]["optimizer"]["lr"])
    count = epochs if config["param_scheduler"][0].get("by_epoch", True) else iterations
    schedulers = [PARAM_SCHEDULERS.build(dict(end=count, optimizer=optimizer) | s) for s in config["param_scheduler"]]
    found = []
    for _ in range(count):
        found.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        for scheduler in schedulers:
            scheduler.step()
    return found


def test_the_default_rate_warms_up_to_its_peak_and_decays_to_nothing():
    found = rates(Schedule(10, 4, lr=2.0), 10, 200)
    assert (found[0], found[29], max(found)) == pytest.approx((0.08, 2, 2))
    assert found[115] == pytest.approx(1) and found[-1] < 1e-3


def test_a_given_optimiser_brings_its_rate_and_drops_it_tenfold():
    options = StepOptions(optimizer=dict(type="SGD", lr=0.5), lr_drops=[0.8])
    assert rates(Schedule(5, 4, lr=2.0).overridden(options), 5, 100) == pytest.approx([0.5] * 4 + [0.05])
