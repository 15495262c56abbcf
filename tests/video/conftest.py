import cv2
import numpy as np
import pytest


@pytest.fixture(scope="session")
def film():
    """Writes BGR frames as a video, without loss."""

    def write(path, frames, rate=10):
        path.parent.mkdir(parents=True, exist_ok=True)
        writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), rate, frames[0].shape[1::-1])
        for frame in frames:
            writer.write(np.ascontiguousarray(frame))
        writer.release()
        return path

    return write


@pytest.fixture(scope="session")
def figure_frames(figures):
    return [cv2.imread(str(figures.folder / f"images/test-{index:03}.png")) for index in range(10)]


@pytest.fixture(scope="session")
def shape_frames(shapes):
    """One image of shapes, sliding to the right."""
    image = cv2.imread(str(shapes.folder / "images/old-000.png"))
    return [cv2.copyMakeBorder(image, 0, 0, at, 0, cv2.BORDER_REPLICATE)[:, : image.shape[1]] for at in range(6)]
