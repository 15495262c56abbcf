"""Dropping keypoints from each kind of stock head."""

import numpy as np
import pytest
from pose.test_stock_heads import STOCK, with_lively_head

import mmikl

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:The metainfo config file")]

DROPPED = ["nose", "left_elbow", "right_elbow"]


def points(model, image, **options):
    found = mmikl.predict(model, image, device="cpu", **options)
    (own,), (category,) = found["annotations"], found["categories"]
    rows = np.c_[np.reshape(own["keypoints"], (-1, 3))[:, :2], own["keypoint_scores"]]
    return np.array([row for name, row in zip(category["keypoints"], rows, strict=True) if name not in DROPPED])


@pytest.mark.parametrize("name", ["hourglass", "simcc", "rtmpose", "rle"])
def test_the_other_keypoints_move_if_and_only_if_that_is_said(name, stock_model, root, tmp_path):
    config, weights = stock_model(*STOCK[name], with_lively_head)
    edited = mmikl.edit(config, tmp_path / "new", weights=weights, drop=DROPPED)
    image = root / "tests/promises/format-1/pose.png"
    before, after = points(config, image, weights=weights), points(edited, image)
    assert len(np.unique(before[:, 0])) > 3  # or any rows would pass
    assert np.allclose(after, before, rtol=1e-5, atol=1e-3) == (not edited.caveats) == (not name.startswith("rtm"))
