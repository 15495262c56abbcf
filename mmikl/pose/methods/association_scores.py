"""Scores a step's KA-Nets beside the old model, as the supplement's Table 1 does."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from mmengine.dataset import Compose, pseudo_collate
from torch import nn

from mmikl.annotations.records import Labels
from mmikl.core.config_text import read_config
from mmikl.core.model_dir import Model
from mmikl.core.point_scoring import score_keypoints
from mmikl.core.scores import Scores
from mmikl.methods.passes import tapping
from mmikl.networks.building import load_network
from mmikl.networks.pipelines import able_to_load, prediction_pipeline
from mmikl.pose.adapters import adapter_for
from mmikl.pose.dataset import sample_info
from mmikl.pose.inference import predict_keypoints
from mmikl.pose.methods.association import Triple
from mmikl.pose.methods.association_net import within_reach


def association_scores(
    nets: Mapping[Triple, nn.Module],
    old: Model,
    names: Sequence[str],
    truth: Labels,
    measure: str,
    device: torch.device,
) -> Scores | None:
    """Both models' scores for each target, on the instances that have it and its new sources labelled.

    KA-Net gets the sources' true places. Where the target is beyond its reach, the old model's map stands.
    """
    values, counts, higher_is_better = {}, {}, True
    for triple, net in nets.items():
        target = names[triple.target]
        needed = {target, *(names[index] for index in triple if index >= len(old.labels.names))}
        images = (
            replace(i, instances=tuple(x for x in i.instances if needed <= x.points.keys())) for i in truth.images
        )
        part = replace(truth, images=tuple(image for image in images if image.instances))
        if part.images:
            taught = predict_keypoints(old, part, device, partial(_run, names, triple, net))
            ours, theirs = (
                score_keypoints(part, each, measure) for each in (taught, predict_keypoints(old, part, device))
            )
            values[target] = {f"KA-Net, {measure}": ours.main[target], f"old model, {measure}": theirs.main[target]}
            counts[target], higher_is_better = ours.counts[target], ours.higher_is_better
    return Scores(f"KA-Net, {measure}", higher_is_better, values, counts) if values else None


@torch.no_grad()
def _run(
    names: Sequence[str], triple: Triple, net: Any, old: Model, labels: Labels, device: torch.device
) -> Iterator[Any]:
    config = able_to_load(read_config(old.config), labels.images)
    head, network = config["model"]["head"], load_network(old.config, old.weights, old.trusted).to(device)
    adapter: Any = adapter_for(head)
    *steps, pack = prediction_pipeline(config)
    pipeline = Compose([*steps, dict(type="GenerateTarget", encoder=head["decoder"]), pack])
    yield from (
        _predict(network, adapter, triple, net, pipeline(sample_info(*pair, names))) for pair in labels.instances()
    )


def _predict(network: Any, adapter: Any, triple: Triple, net: Any, sample: dict[str, Any]) -> Any:
    data = network.data_preprocessor(pseudo_collate([sample]), False)
    with tapping(network.head, [adapter.last_layer]) as taps:
        maps = adapter.result(network.head(network.extract_feat(data["inputs"])))
    labelled = data["data_samples"][0].gt_fields.heatmaps[None] / adapter.peak
    sources = torch.cat([maps, labelled[:, maps.shape[1] :]], 1)[:, [triple.first, triple.second]]
    if within_reach(sources, maps[:, [triple.target]]):
        maps[:, [triple.target]] = net(taps[adapter.last_layer].input, sources)
    network.test_cfg.pop("output_keypoint_indices", None)
    decoded = network.head.decode(maps * adapter.peak)
    return network.add_pred_to_datasample(decoded, None, data["data_samples"])[0].pred_instances
