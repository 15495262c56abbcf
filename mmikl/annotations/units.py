"""Turns coordinates that depend on the image's size into pixels."""

from dataclasses import replace

from mmikl.annotations.records import Box, ImageRecord, Instance

#: A label may reach a little outside its image.
LARGEST_FRACTION = 1.5


def in_pixels(image: ImageRecord) -> ImageRecord:
    """An image that is not in pixels must have its size by now."""
    if image.units == "pixels":
        return image
    width, height = image.frame.width, image.frame.height
    across, down, top = (width, height, 0.0) if image.units == "fractions" else (1.0, -1.0, height)

    def scaled(instance: Instance) -> Instance:
        points = {name: p._replace(x=p.x * across, y=top + p.y * down) for name, p in instance.points.items()}
        if instance.mask and max(instance.mask.corners) <= LARGEST_FRACTION:  # a mask may be in pixels by itself
            instance = replace(instance, mask=instance.mask.scaled(across, down))
        if instance.box is None:
            return replace(instance, points=points, area=None)
        x, y, wide, high = instance.box
        box = Box(x * across, top + min(y * down, (y + high) * down), wide * across, high * abs(down))
        return replace(instance, box=box, points=points, area=None)

    return replace(image, instances=tuple(map(scaled, image.instances)), units="pixels")
