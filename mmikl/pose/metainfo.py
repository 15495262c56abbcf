"""Between a label space and MMPose's ``metainfo``."""

from collections.abc import Mapping
from typing import Any

from mmikl.core.label_space import DEFAULT_SIGMA, LabelSpace


def to_metainfo(labels: LabelSpace) -> dict[str, Any]:
    """The inline form that MMPose's datasets take."""
    partners = labels.partners
    return dict(
        dataset_name="mmikl",
        keypoint_info={
            index: dict(name=name, id=index, color=list(labels.colours[name]), swap=partners.get(name, ""))
            for index, name in enumerate(labels.names)
        },
        skeleton_info={
            index: dict(link=link, id=index, color=list(labels.colours[max(link, key=labels.names.index)]))
            for index, link in enumerate(labels.skeleton)
        },
        joint_weights=[1.0] * len(labels.names),
        sigmas=[labels.sigmas[name] for name in labels.names],
    )


def keypoint_names(meta: Mapping[str, Any]) -> list[str]:
    """In channel order, which need not be the order in which the parsed metainfo lists them."""
    return list(_by_channel(meta).values())


def _by_channel(meta: Mapping[str, Any]) -> dict[Any, str]:
    """The names by their keys, which people also count from 1, or replace with the names themselves."""
    names = meta["keypoint_id2name"]
    keys = sorted(names, key=int) if all(str(key).isdecimal() for key in names) else names
    return {key: str(names[key]) for key in keys}


def from_dataset_meta(meta: Mapping[str, Any]) -> LabelSpace:
    """A space of one step, from the parsed form that datasets and checkpoints hold."""
    names, listed = keypoint_names(meta), map(str, meta["keypoint_id2name"].values())
    keys = _by_channel(meta)
    channels = {key: channel for channel, key in enumerate(keys)}
    pairs = {tuple(sorted(channels[key] for key in pair)) for pair in meta["flip_pairs"]}
    sigmas = dict(zip(names, map(float, meta["sigmas"]), strict=False))
    return LabelSpace(
        steps=(tuple(names),),
        flip_pairs=tuple((names[a], names[b]) for a, b in sorted(pairs)),
        skeleton=tuple((keys[a], keys[b]) for a, b in meta["skeleton_links"]),
        colours={n: (int(r), int(g), int(b)) for n, (r, g, b) in zip(listed, meta["keypoint_colors"], strict=True)},
        sigmas={name: round(sigmas.get(name, DEFAULT_SIGMA), 6) for name in names},
    )
