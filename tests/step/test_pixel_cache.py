import cv2
import numpy as np
import pytest

from mmikl.networks.pipelines import CachePixels, caching_pixels
from mmikl.openmmlab.scope import host_scope


@pytest.mark.parametrize(("channels", "kept"), [(3, 1), (1, 4)])
@pytest.mark.parametrize("loader", [dict(type="LoadImage"), dict(type="mmikl.LoadPixels")])
def test_the_cache_gives_the_loaders_result_and_stops_at_its_bound(tmp_path, loader, channels, kept):
    """There is room for four grey images of 10x20, or one in colour."""
    paths = [tmp_path / f"{index}.png" for index in range(5)]
    for index, path in enumerate(paths):
        cv2.imwrite(str(path), np.random.default_rng(index).integers(255, size=(10, 20, channels), dtype=np.uint8))
    with host_scope("mmpose"):
        cache = CachePixels(loader, megabytes=0.00085)
    firsts = [cache(dict(img_path=str(path))) for path in paths]
    for path, first in zip(paths, firsts, strict=True):
        expected = first["img"].copy()
        first["img"][:] = 0  # as a later transform may do
        cv2.imwrite(str(path), first["img"])
        for _ in range(2):
            again = cache(dict(img_path=str(path)))
            assert np.array_equal(again["img"], expected) == (path in paths[:kept])
            assert again["img_shape"] == again["ori_shape"] == (10, 20)
            again["img"][:] = 0


def test_a_loader_of_the_users_own_is_left_alone():
    assert caching_pixels([dict(type="MyLoadImage")]) == [dict(type="MyLoadImage")]
