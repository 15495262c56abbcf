"""Draws found landmarks, and the paths that led to them."""

import cv2
import numpy as np

from mmikl.core.label_space import LabelSpace
from mmikl.core.video import Picture


def draw_landmarks(picture: Picture, labels: LabelSpace, threshold: float) -> np.ndarray:
    image, pixels = picture.image, picture.pixels[..., ::-1].copy()
    radius = max(3, round(max(pixels.shape) / 150))
    sure = [(each, name) for each in image.instances for name, p in each.points.items() if (p.score or 0) > threshold]
    for instance, name in sure:
        if name in instance.paths:
            path = np.rint(instance.paths[name]).astype(np.int32)
            cv2.polylines(pixels, [path], False, labels.colours[name], max(1, radius // 3), cv2.LINE_AA)
    for instance, name in sure:
        point = instance.points[name]
        cv2.circle(pixels, (round(point.x), round(point.y)), radius, labels.colours[name], -1, cv2.LINE_AA)
    return pixels
