"""Runs a protocol: a fully labelled data set, cut into steps that are learned in turn."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mmikl.annotations.options import AnyPath
from mmikl.annotations.records import Labels
from mmikl.core.config_text import ConfigData
from mmikl.core.console import note
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Manifest, Model, is_made_from, work_dir
from mmikl.core.scores import ScoreMatrix
from mmikl.core.splits import few_shots
from mmikl.errors import InputError
from mmikl.openmmlab.ranks import on_first_process
from mmikl.protocols.data import ProtocolData, open_test
from mmikl.protocols.protocol import Protocol
from mmikl.step.digests import labels_digest
from mmikl.step.origin import Start
from mmikl.step.plan import plan_step
from mmikl.step.publish import ModelDirectory, destination, run_plan
from mmikl.step.sources import Sources, Unlabelled
from mmikl.step.work_folder import check_resumable
from mmikl.tasks.data import Framing
from mmikl.tasks.model_loading import open_model
from mmikl.tasks.options import StepOptions
from mmikl.tasks.scoring import score_model
from mmikl.tasks.task import task_of


@dataclass(frozen=True)
class ProtocolResult:
    """The last model of a protocol, and the score of every label after every step."""

    method: str
    model: Path
    matrix: ScoreMatrix

    def to_json(self) -> dict[str, Any]:
        matrix = self.matrix
        after = [
            dict(
                step=step,
                AAA=matrix.average(step),
                AT=matrix.average_transfer(step),
                MT=matrix.maximal_transfer(step),
                scores=dict(row),
            )
            for step, row in enumerate(matrix.rows)
            if row
        ]
        return dict(method=self.method, measure=matrix.measure, steps=matrix.steps, after=after)


def run_steps(protocol: Protocol, data: ProtocolData, out: Path, overwrite: bool, resume: bool) -> ProtocolResult:
    LabelSpace().grow(data.everything.names, protocol.step.flip_pairs)  # a misspelt pair is refused here

    def run(start: Start, labels: Labels, options: StepOptions, path: Path) -> ModelDirectory:
        note(f"\n{path.relative_to(out)}")
        known = {*labels.names, *(start.labels.names if isinstance(start, Model) else ())}
        pairs = [pair for pair in options.flip_pairs if known.issuperset(pair)]
        options = replace(options, flip_pairs=pairs, trust_boxes=True)  # the boxes were made for all the labels
        unlabelled = None
        if isinstance(start, Model) and (shots := protocol.settings.get("shots")):
            labels, others = few_shots(labels, shots, options.seed)
            unlabelled = Unlabelled(others, boxes=others)
        plan = plan_step(start, Sources(labels, data.test, unlabelled), options, work_dir(path.resolve()))
        if is_made_from(path, plan.record.fingerprint):
            note("Already trained from the same inputs.")
            return ModelDirectory(path, Manifest.read(path))
        going_on = resume
        try:
            if resume:
                check_resumable(plan)
        except InputError:
            if not overwrite:
                note("--overwrite starts this step afresh.")
                raise
            going_on = False
        return run_plan(plan, destination(path, overwrite, plan.old), overwrite, going_on)

    name, groups = protocol.name, data.groups
    if protocol.is_joint:
        labels, options = data.everything.only(data.names_until(len(groups))), protocol.first_step
        last = run(protocol.arch, labels, replace(options, method="finetune", labeller=None), out / name / "model")
    else:
        folder, options = protocol.watched_first_step(protocol.task(data.everything))
        last = run(protocol.arch, data.parts[0].only(groups[0]), options, out / folder)
        for index, part in enumerate(data.parts[1:], 1):
            given = data.names_until(index - 1) if protocol.settings.get("old_labels") == "given" else []
            refine = [label for label in given if label in part.labelled_names]
            options = replace(protocol.step, refine=refine)
            last = run(open_model(last), part.only([*refine, *groups[index]]), options, out / name / f"step{index}")

    result = ProtocolResult(name, last.path, _matrix(last.manifest, groups))
    (out / name).mkdir(exist_ok=True)
    on_first_process(lambda: (out / name / "scores.json").write_text(json.dumps(result.to_json(), indent=1)))
    return result


def score_on_protocol(config: ConfigData, folder: AnyPath) -> ProtocolResult:
    """Score one of a protocol's models afresh. The earlier steps' scores come from its history."""
    protocol, model = Protocol.of(config), open_model(folder)
    test = task_of(model).data.usable(open_test(protocol.settings), None, Framing())
    scores = score_model(model, test, protocol.step.measure, protocol.step.device)
    *earlier, last = model.manifest.history
    comparable = [
        record.scored_on == labels_digest(test) and record.scores and record.scores.measure == scores.measure
        for record in earlier
    ]
    if not all(comparable):
        note("Some earlier steps were scored on other labels or by another measure, and do not count in AT and MT.")
    history = [
        record if same else replace(record, scores=None) for record, same in zip(earlier, comparable, strict=True)
    ]
    manifest = replace(model.manifest, history=(*history, replace(last, scores=scores)))
    return ProtocolResult(last.method, Path(folder), _matrix(manifest, model.labels.steps))


def _matrix(manifest: Manifest, groups: Sequence[Sequence[str]]) -> ScoreMatrix:
    """A joint model has one record for all the groups, which counts as the score after the last."""
    rows: list[Mapping[str, float]] = [record.scores.main if record.scores else {} for record in manifest.history]
    last = manifest.history[-1].scores
    if last is None:
        raise InputError("The protocol's last step has no scores.")
    return ScoreMatrix(groups, [{}] * (len(groups) - len(rows)) + rows, last.measure, last.higher_is_better)
