import numpy as np
import pytest
from standins import write_mpii

from mmikl import InputError
from mmikl.formats.parsing.collecting import Hints
from mmikl.formats.reading import read_as_stored


@pytest.mark.filterwarnings("ignore:The metainfo config file")
def test_mpii_is_read_as_mmpose_reads_it(tmp_path):
    from mmpose.datasets import MpiiDataset

    folder = write_mpii(tmp_path) / "annotations"
    labels, heads = folder / "mpii_val.json", folder / "mpii_gt_val.mat"
    ours = read_as_stored(labels, Hints(head_boxes=heads))
    theirs = MpiiDataset(ann_file=str(labels), headbox_file=str(heads), test_mode=True)
    assert ours.keypoints == tuple(theirs.metainfo["keypoint_name2id"])
    assert len(ours.images) == len(theirs) == 3
    for index, (_, person) in enumerate(ours.instances()):
        sample = theirs.get_data_info(index)
        assert person.box.corners == pytest.approx(sample["bbox"][0])
        assert person.head_size == pytest.approx(30) == sample["head_size"].item()
        # MMPose keeps MPII's 1-based joints, and adds 1 to its predictions when it scores them.
        assert np.allclose([point[:2] for point in person.points.values()], sample["keypoints"][0] - 1)


def test_head_boxes_of_another_split_are_refused(tmp_path):
    folder = write_mpii(tmp_path) / "annotations"
    with pytest.raises(InputError, match=r"3 head boxes, but .* 6 people"):
        read_as_stored(folder / "mpii_train.json", Hints(head_boxes=folder / "mpii_gt_val.mat"))
