"""How many dreams a step can afford, and getting them: from the cache, or by making them."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine import dist
from torch import Tensor

from mmikl.core import cache
from mmikl.core.console import note, progress_bar
from mmikl.det.rehearsal.dreams import BATCH, STEPS, Dream, digest_of, make

# Of the pixels that pass the network in training. A dream's pixel costs more, since no layer is frozen for it.
_BUDGET = 0.7


def planned_dreams(
    groups: Sequence[tuple[Sequence[int], Sequence[Tensor]]], side: int, trained_pixels: float, most: int
) -> list[Dream]:
    """Batches for each group of classes and their moments in turn. A longer step's list begins with a shorter one's.

    Each group gets a batch, if only a rough one.
    """
    steps = _BUDGET * trained_pixels / (BATCH * side**2)
    count = max(min(int(steps / STEPS), most // BATCH), len(groups))
    each = max(1, min(int(steps / count), STEPS))
    return [Dream(*groups[index % len(groups)], index // len(groups), side, each) for index in range(count)]


def made_or_recalled(model: Any, teacher: Any, dreams: Sequence[Dream]) -> Tensor:
    """All their images. Each process sees to its share, and a batch is cached as soon as it is made."""
    model_digest = digest_of([*teacher.state_dict().values(), *teacher.data_preprocessor.buffers()])
    own = {index: dreams[index] for index in range(dist.get_rank(), len(dreams), dist.get_world_size())}
    stored = {index: cache.recall(dream.key(model_digest)) for index, dream in own.items()}
    images = {index: torch.from_numpy(found) for index, found in stored.items() if found is not None}
    if images:
        note(f"{len(images) * BATCH} of them come from the cache in {cache.cache_folder()}.")
    lacking = {index: dream for index, dream in own.items() if index not in images}
    with progress_bar("Making images", sum(dream.steps for dream in lacking.values())) as advance:
        for index, dream in lacking.items():
            images[index] = make(model, teacher, dream, advance)
            cache.keep(dream.key(model_digest), images[index].numpy())
    if lacking and cache.cache_bound():
        note(f"They are kept in {cache.cache_folder()} for later steps. MMIKL_CACHE_MB=0 switches that off.")
    images = {index: batch for shard in dist.all_gather_object(images) for index, batch in shard.items()}
    return torch.cat([images[index] for index in range(len(dreams))])
