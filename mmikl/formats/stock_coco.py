"""The labels as a COCO file in which the stock MMPose and MMDetection datasets find every instance."""

from dataclasses import replace
from typing import Any

from mmikl.annotations.records import Box, Labels
from mmikl.errors import listing
from mmikl.formats.coco import to_coco


def with_every_box(labels: Labels) -> Labels:
    """An instance with no box gets its whole image if it is alone there, and else the box round its points."""
    whole, tight, empty, images = [], [], [], []
    for image in labels.images:
        instances = []
        for instance in image.instances:
            if instance.box:
                instances.append(instance)
            elif not instance.points:
                empty.append(instance.origin)
            elif len(image.instances) == 1 and image.size:
                whole.append(instance.origin)
                instances.append(replace(instance, box=image.frame))
            else:
                tight.append(instance.origin)
                instances.append(replace(instance, box=_with_area(Box.around(instance.points.values()))))
        images.append(replace(image, instances=tuple(instances)))
    labels = replace(labels, images=tuple(images))
    for origins, outcome in (
        (whole, "get their whole image"),
        (tight, "get the box round their points"),
        (empty, "no point either, and are left out"),
    ):
        if origins:
            labels = labels.noting(f"{len(origins)} instances have no box and {outcome}: {listing(origins, 3)}.")
    return labels


def _with_area(box: Box) -> Box:
    """MMPose drops an instance whose box has none, as that of a single point would."""
    width, height = max(box.width, 2), max(box.height, 2)
    return Box(box.x - (width - box.width) / 2, box.y - (height - box.height) / 2, width, height)


def to_stock_coco(labels: Labels) -> dict[str, Any]:
    """Each category has its own keypoints, under the names that it had in its file."""
    marked = {instance.category for _, instance in labels.instances() if instance.points}
    declared = labels.own_keypoints or dict.fromkeys(marked or labels.categories, labels.keypoints)
    own = {category: tuple(name for name in names if name in labels.keypoints) for category, names in declared.items()}
    coco = to_coco(labels, own)
    skeletons = [category for category in coco["categories"] if "keypoints" in category]
    qualified = all(name.startswith(f"{c['name']}.") for c in skeletons for name in c["keypoints"])
    plain = [[name.removeprefix(f"{c['name']}.") for name in c["keypoints"]] for c in skeletons]
    # Categories with the very same names would be read back as one skeleton, so those stay qualified.
    if labels.own_keypoints and qualified and len(set(map(frozenset, plain))) > 1:
        for category, names in zip(skeletons, plain, strict=True):
            category["keypoints"] = names
            for pair in category.get("flip_pairs", ()):
                pair[:] = [name.removeprefix(f"{category['name']}.") for name in pair]
    _keep_ids_and_areas(coco, labels)
    for entry in coco["annotations"]:
        entry.setdefault("segmentation", [])  # CVAT's importer fails without one
    return coco


def _keep_ids_and_areas(coco: dict[str, Any], labels: Labels) -> None:
    """Those of a COCO source, since results files refer to its ids, and OKS depends on its areas."""
    for key, reference, ids in (
        ("images", "image_id", [image.coco_id for image in labels.images]),
        ("categories", "category_id", [labels.coco_ids.get(name) for name in labels.categories]),
    ):
        if None not in ids:
            for entry, own in zip(coco[key], ids, strict=True):
                entry["id"] = own
            for entry in coco["annotations"]:
                entry[reference] = ids[entry[reference] - 1]
    for entry, (_, instance) in zip(coco["annotations"], labels.instances(), strict=True):
        if instance.area:
            entry["area"] = instance.area
