"""What turns a host's model into a student."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmikl.core.growth import grow_state
from mmikl.core.label_space import LabelSpace
from mmikl.errors import InputError
from mmikl.methods import Batch, Method, Step
from mmikl.methods.student import Student
from mmikl.networks.branches import stock_network
from mmikl.networks.building import load_network
from mmikl.networks.precision import (
    PRECISIONS,
    amp_type,
    chosen_layout,
    chosen_precision,
    extract_features,
    fuse_activations,
)
from mmikl.registry import METHODS, build, type_name


def build_methods(
    configs: Sequence[Mapping[str, Any]], task: str, abilities: Collection[str], has_teacher: bool
) -> list[Method]:
    """The methods of a step, each checked against it."""
    methods = []
    for config in configs:
        name = type_name(config)
        if name not in METHODS:
            raise InputError(f"No method is registered as {name!r}. There are: {', '.join(METHODS.module_dict)}.")
        method = build(METHODS, config)
        if method.task not in (None, task):
            raise InputError(f"{name} is a method for {method.task} models, and this is a {task} model.")
        if method.needs not in (None, *abilities):
            raise InputError(
                f"{name} needs a model with {method.needs}, which this one is not. Leave out --method for one that "
                "fits. docs/models.md lists what fits each model, and shows how to register an adapter."
            )
        if method.needs_teacher and not has_teacher:
            raise InputError(f"{name} protects an old model, and a first step has none. Use it with `add`.")
        methods.append(method)
    return methods


class IncrementalModel(Student):
    """Mixed in ahead of a host's model class. It adds no module, so checkpoint keys stay stock."""

    step: Step[Any]
    freeze_batch_norm = False
    _amp: str | None = None

    def begin_step(
        self,
        labels: Sequence[Sequence[str]],
        teacher: Mapping[str, Any] | None = None,
        methods: Sequence[Mapping[str, Any]] = (),
        batch_norm: str = "update",
        epochs: int | None = None,
        precision: str = "float32",
        refined: Sequence[str] = (),
        photos: Mapping[str, str] | None = None,
    ) -> None:
        """Take the model config's ``step``. Call it at the end of ``__init__``.

        Args:
            labels: The names that each step has brought, this one's last.
            teacher: The old model's ``config`` and ``weights``, ``trusted`` if those may run code, and
                of a branched model the ``branch`` to start from.
            methods: Configs for the ``METHODS`` registry.
            batch_norm: ``'update'`` or ``'freeze'`` the student's running statistics.
            epochs: The budget that methods take their preparation from; by default, the runner's ``max_epochs``.
            precision: Of both backbones in training: ``'float32'``, ``'bfloat16'`` or ``'auto'``.
            refined: The old labels that the data marks too.
            photos: Its ``ann_file`` is a COCO file that lists unlabelled images, for methods to rehearse on.
        """
        space = LabelSpace(tuple(map(tuple, labels)))
        if bool(space.old) != (teacher is not None):
            raise InputError("model.step needs a teacher if its labels list earlier steps, and only then.")
        if batch_norm not in ("update", "freeze"):
            raise InputError(f"batch_norm is {batch_norm!r}. Use 'update' or 'freeze'.")
        if precision not in PRECISIONS:
            raise InputError(f"precision is {precision!r}. Use {', '.join(PRECISIONS)}.")

        def load_teacher() -> nn.Module:
            assert teacher is not None, "a first step has no teacher"
            network = load_network(**{key: value for key, value in teacher.items() if key != "branch"})
            network = stock_network(network, teacher.get("branch", 0))
            return fuse_activations(network).to(memory_format=self.layout)

        parts = build_methods(methods, self.task, self.abilities, teacher is not None)
        self.freeze_batch_norm = batch_norm == "freeze" or any(part.freezes_batch_norm for part in parts)
        self.precision = precision
        self.step = Step(
            self, space, parts, load_teacher, epochs, refined, Path(photos["ann_file"]) if photos else None
        )
        self.layout = chosen_layout(self)
        nn.Module.to(fuse_activations(self), memory_format=self.layout)
        for method in self.step.methods:
            method.configure(self.step)

    def features(self, network: Any, batch: Batch) -> Any:
        precision = chosen_precision(self.precision, batch.inputs.device, self._amp)
        return extract_features(network, batch.inputs.contiguous(memory_format=self.layout), precision)

    def init_weights(self) -> None:
        """Initialise as the host does, then take over every tensor of the old model."""
        super().init_weights()
        if self.step.labels.old:
            self.take_over(self.step.load_teacher())

    def take_over(self, teacher: Any) -> None:
        """Copy the old model's tensors into this one's, and leave the new labels' rows as they are."""
        labels = self.step.labels
        rows = self.row_names(labels.old), self.row_names(labels.names)
        self.load_state_dict(grow_state(teacher.state_dict(), self.state_dict(), *rows), strict=True)

    def train(self, mode: bool = True) -> "IncrementalModel":
        super().train(mode)
        for name in self.frozen:
            self.get_submodule(name).eval()
        if self.freeze_batch_norm:
            for module in self.modules():
                if isinstance(module, _BatchNorm):
                    module.eval()
        return self

    def loss(self, inputs: Tensor, data_samples: list[Any]) -> dict[str, Tensor]:
        """``AmpOptimWrapper`` autocasts all of this. That is switched off here, and on again for the backbones."""
        self._amp = amp_type(inputs.device)
        with torch.autocast(inputs.device.type, enabled=False):
            return self.step.losses(Batch(inputs, data_samples))
