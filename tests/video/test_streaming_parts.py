"""The pieces that `predict` streams through, each without a model."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from mmikl.annotations.records import Box, ImageRecord, Instance, Labels, Point
from mmikl.core.coco_stream import write_coco
from mmikl.core.footage import open_footage
from mmikl.core.spool import spooling
from mmikl.core.video import Picture, Video, writing_video
from mmikl.errors import InputError
from mmikl.formats.coco import to_coco

GREYS = [np.full((16, 32, 3), shade, np.uint8) for shade in range(0, 250, 50)]


def test_a_frame_has_its_number_and_time(film, tmp_path):
    video = Video.open(film(tmp_path / "a.avi", GREYS, rate=4), "pens/a.avi")
    found = [(i.name, i.video_frame, i.time, pixels.max()) for i, pixels in video.pictures(lambda index: index % 2)]
    assert found == [("pens/a.avi/frame_000001.png", 1, 0.25, 50), ("pens/a.avi/frame_000003.png", 3, 0.75, 150)]


def test_footage_goes_on_without_what_cannot_be_read_as_long_as_something_can(film, tmp_path, capsys):
    (tmp_path / "cut.mp4").write_text("no video")
    (tmp_path / "cut.png").write_text("no image")
    with pytest.raises(InputError, match=r"cut\.png.*cut\.mp4"):
        open_footage(tmp_path)
    film(tmp_path / "deep/a.avi", GREYS)
    footage = open_footage(tmp_path)
    assert ([video.name for video in footage.videos], footage.length) == (["deep/a.avi"], 5)
    assert footage.unreadable == ["cut.mp4", "cut.png"] and capsys.readouterr().err.count("Going on without it") == 2


def test_a_drawn_video_appears_only_when_it_is_whole(film, tmp_path):
    like, out = Video.open(film(tmp_path / "in/a.avi", GREYS)), tmp_path / "out"
    out.mkdir()
    with pytest.raises(KeyboardInterrupt), writing_video(out / "a.mp4", like) as add:
        add(GREYS[0])
        raise KeyboardInterrupt
    with pytest.raises(OSError, match="Not every frame"), writing_video(out / "a.mp4", like) as add:
        add(GREYS[0])
        add(GREYS[0][:8])  # OpenCV drops it without a word, as it does on a full disk
    assert not any(out.iterdir())
    with writing_video(out / "a.mp4", like) as add:
        add(GREYS[0])
    assert [path.name for path in out.iterdir()] == ["a.mp4"] and Video.open(out / "a.mp4").length == 1


def test_coco_from_a_spool_is_the_same_text_as_from_memory(tmp_path):
    pig = Instance("pig", Box(1, 2, 3, 4), {"tail": Point(2, 3, 2, 0.5)}, score=0.5, track=7)
    images = [ImageRecord(f"{n}.png", Path("a.mp4"), (8, 8), instances=(pig,) * n, video_frame=n) for n in (2, 0, 1)]
    labels = Labels("", tuple(images), ("sow", "pig"), ("snout", "tail"))
    with spooling(tmp_path) as spool:
        for image in images:
            spool.append(image)
            assert spool[0] == images[0]
        assert list(spool[1:]) == images[1:]
        write_coco(replace(labels, images=spool), tmp_path / "a.json")
    assert (tmp_path / "a.json").read_text() == json.dumps(to_coco(labels))
    assert [path.name for path in tmp_path.iterdir()] == ["a.json"]


def tracks(frames, rate=10, **options):
    """For frames of (class, x, score), each box's track."""
    from mmikl.openmmlab.tracking import tracked

    def picture(boxes):
        instances = tuple(Instance(name, Box(x, 0, 40, 40), score=score) for name, x, score in boxes)
        return Picture(ImageRecord("", Path(), instances=instances), None)

    def sure(image):
        return replace(image, instances=tuple(each for each in image.instances if each.score >= 0.3))

    return [
        [each.track for each in image.instances] for image, _ in tracked(map(picture, frames), rate, sure, **options)
    ]


def test_two_subjects_keep_their_numbers_as_they_pass_through_each_other():
    frames = [[("pig", 10 * at, 0.9), ("pig", 205 - 10 * at, 0.8)][:: (-1) ** at] for at in range(20)]
    assert tracks(frames) == [[1, 2], [2, 1]] * 10


def test_a_number_outlasts_a_gap_of_under_a_second_only():
    seen = [[("pig", 0, 0.9)]] * 2
    assert tracks([*seen, *[[]] * 8, *seen])[-1] == [1]
    assert tracks([*seen, *[[]] * 12, *seen])[-1] == [2]


def test_a_weak_box_carries_a_track_on_and_starts_none():
    assert tracks([[("pig", 0, 0.9)], [("pig", 300, 0.2), ("pig", 2, 0.2)], [("pig", 4, 0.05)]]) == [
        [1],
        [None, 1],
        [None],
    ]


def test_a_track_keeps_to_its_class_unless_told_otherwise():
    frames = [[("cat", 0, 0.9)], [("dog", 0, 0.9)]]
    assert (tracks(frames), tracks(frames, by_class=False)) == ([[1], [2]], [[1], [1]])


def test_folding_keeps_the_function_even_with_a_shared_convolution_or_a_norm_that_comes_first():
    from mmcv.cnn import ConvModule

    from mmikl.networks.folding import fold_batch_norm

    torch.manual_seed(0)
    orders = [("conv", "norm", "act")] * 2 + [("norm", "act", "conv"), ("conv", "act", "norm")]
    blocks = [ConvModule(4, 4, 1, norm_cfg=dict(type="BN"), order=order) for order in orders]
    blocks[1].conv = blocks[0].conv
    network = nn.Sequential(*blocks, nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4))
    for _ in range(5):
        network(3 * torch.randn(8, 4, 5, 5) + 1)
    inputs = torch.randn(2, 4, 5, 5)
    before = network.eval()(inputs)
    assert torch.allclose(fold_batch_norm(network)(inputs), before, atol=1e-5) and before.std() > 0.05
    assert sum(isinstance(module, nn.BatchNorm2d) for module in network.modules()) == 2


def test_the_channel_shuffle_is_mmposes_and_is_put_back():
    from mmpose.models.backbones import shufflenet_v2

    from mmikl.openmmlab.shuffling import shuffling_channels_last

    own, maps = shufflenet_v2.channel_shuffle, torch.randn(2, 6, 3, 5)
    with shuffling_channels_last(shufflenet_v2.ShuffleNetV2(0.5)):
        shuffled = shufflenet_v2.channel_shuffle(maps, 2)
    assert torch.equal(shuffled, maps[:, [0, 3, 1, 4, 2, 5]]) and torch.equal(shuffled, own(maps, 2))
    assert shuffled.is_contiguous(memory_format=torch.channels_last) and shufflenet_v2.channel_shuffle is own
