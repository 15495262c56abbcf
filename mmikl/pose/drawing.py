"""Draws predicted keypoints with MMPose's visualiser."""

import numpy as np
from mmengine.structures import InstanceData
from mmpose.datasets.datasets.utils import parse_pose_metainfo
from mmpose.structures import PoseDataSample
from mmpose.visualization import PoseLocalVisualizer

from mmikl.core.label_space import LabelSpace
from mmikl.core.video import Picture
from mmikl.pose.metainfo import to_metainfo


def draw_keypoints(picture: Picture, labels: LabelSpace, threshold: float) -> np.ndarray:
    image, pixels = picture.image, picture.pixels[..., ::-1].copy()
    if not image.instances:
        return pixels
    points = np.array([[instance.points[name] for name in labels.names] for instance in image.instances], dtype=float)
    sample = PoseDataSample(pred_instances=InstanceData(keypoints=points[..., :2], keypoints_visible=points[..., 3]))
    radius = max(3, round(max(pixels.shape) / 150))
    visualizer = PoseLocalVisualizer(radius=radius, line_width=max(1, radius // 2))
    visualizer.set_dataset_meta(parse_pose_metainfo(to_metainfo(labels)))
    # Its public entry point also writes to a backend, and draws nothing outside the first process.
    return visualizer._draw_instances_kpts(pixels, sample.pred_instances, threshold)
