"""Takes a planned step to a published model directory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from mmikl.core import model_dir
from mmikl.core.console import note
from mmikl.core.model_dir import Manifest, Model
from mmikl.core.writing import write_whole
from mmikl.errors import InputError
from mmikl.openmmlab.ranks import on_first_process
from mmikl.report.page import model_report
from mmikl.report.pictures import loss_curves
from mmikl.report.score_tables import step_tables
from mmikl.report.verdict import Verdict
from mmikl.step.assessment import assess, step_verdict
from mmikl.step.description import describe, surveyed
from mmikl.step.export import conversion_notes, export
from mmikl.step.plan import Plan
from mmikl.step.rounds import forget_labelling, label_and_train
from mmikl.step.train import Trained
from mmikl.step.work_folder import REQUEST, check_resumable, occupying, remove_checkpoints, start_afresh


@dataclass(frozen=True)
class ModelDirectory:
    """A published model. It can be passed wherever a model's path can."""

    path: Path
    manifest: Manifest
    #: Python that runs the model through its host's inferencer.
    snippet: str = ""
    #: The verdict on the step that made it.
    verdict: Verdict | None = None

    def __fspath__(self) -> str:
        return str(self.path)


def destination(out: Path, overwrite: bool, old: Model | None) -> Path:
    """The absolute path to publish at, once it is known to be safe."""
    out = out.resolve()
    for folder in (out, model_dir.work_dir(out)):
        if old and any(file.resolve().is_relative_to(folder) for file in (old.config, old.weights)):
            raise InputError(f"{folder} holds the old model, which is never touched. Choose another --out.")
    if Path.cwd().is_relative_to(out):
        raise InputError(f"{out} is or holds the current folder. Name a new folder with --out.")
    model_dir.check_destination(out, overwrite)
    return out


def check_outside(out: Path, old: Model) -> None:
    folder = old.config.resolve().parent
    if (folder / model_dir.MANIFEST).is_file() and out.resolve().is_relative_to(folder):
        raise InputError(f"{out} lies in {folder}, and that model is never touched. Choose another --out.")


def run_plan(
    plan: Plan, out: Path, overwrite: bool, resume: bool, remarks: Sequence[str] = (), request: str | None = None
) -> ModelDirectory:
    """Train, export, score the exported file, write the report, and only then let ``out`` appear.

    Args:
        remarks: What the user has been told already. It goes into the report too.
        request: The text from which the step can be resumed with no arguments.
    """
    snippet = _snippet(plan, out)
    if resume and model_dir.is_made_from(out, plan.record.fingerprint):
        note(f"{out} is already finished.")
        with occupying(plan.work, out):
            on_first_process(lambda: _tidy(plan.work, out))
        return _published(plan, out, snippet)
    model_dir.check_destination(out, overwrite)
    summary = [*_announce(plan, resume), *remarks]
    with occupying(plan.work, out):
        on_first_process(lambda: _begin(plan, out, overwrite, resume, request))
        trained = label_and_train(plan)
        on_first_process(lambda: _publish(plan, trained, out, overwrite, summary, snippet))
    return _published(plan, out, snippet)


def _published(plan: Plan, out: Path, snippet: str) -> ModelDirectory:
    manifest = Manifest.read(out)
    return ModelDirectory(out, manifest, snippet, step_verdict(plan, manifest.history[-1], out))


def _publish(plan: Plan, trained: Trained, out: Path, overwrite: bool, summary: Sequence[str], snippet: str) -> None:
    with model_dir.publishing(out, overwrite) as staged:
        record, inspection = assess(plan, export(plan, trained, staged), trained.methods)
        record = replace(record, findings={**record.findings, **trained.findings})
        manifest = replace(plan.manifest, history=(*plan.manifest.history[:-1], record))
        manifest.write(staged)
        verdict, tables, new = step_verdict(plan, record, out), step_tables(manifest), manifest.labels.new
        pictures = {"Loss": loss_curves(trained.losses)}
        page = model_report(out.name, verdict, tables, manifest, inspection, new, summary, pictures, snippet)
        write_whole(staged / model_dir.REPORT, page)
    _tidy(plan.work, out)


def _announce(plan: Plan, resume: bool) -> list[str]:
    """Say what the step will do. Whatever refuses it here leaves the work folder as it was."""
    if resume:
        check_resumable(plan)
    summary = describe(plan)
    note("\n".join(summary))
    if survey := on_first_process(partial(surveyed, plan)):
        note("\n".join(survey))
    return [*summary, *survey]


def _begin(plan: Plan, out: Path, overwrite: bool, resume: bool, request: str | None) -> None:
    """An earlier run's checkpoints go before its request does, so that the two never disagree."""
    model_dir.restore_replaced(out)
    model_dir.check_destination(out, overwrite)
    if not resume:
        start_afresh(plan.work)
        forget_labelling(plan.work)
    if request:
        write_whole(plan.work / REQUEST, request)


def _tidy(work: Path, out: Path) -> None:
    model_dir.remove_replaced(out)
    remove_checkpoints(work)
    forget_labelling(work)
    (work / REQUEST).unlink(missing_ok=True)


def _snippet(plan: Plan, out: Path) -> str:
    model = Model(out / model_dir.CONFIG, out / model_dir.WEIGHTS, plan.manifest)
    example, converted = plan.data.train.images[0].path, bool(conversion_notes(plan.manifest))
    return "\n".join(plan.task.evaluation.snippet(model, plan.data.framing, example, converted))
