"""A planned step in words."""

from collections.abc import Sequence

from mmikl.core.model_dir import MERGED
from mmikl.errors import counted
from mmikl.step.export import conversion_notes
from mmikl.step.plan import Plan


def describe(plan: Plan) -> list[str]:
    """What the step will do, with its labels in the first line."""
    labels, settings, refined = plan.manifest.labels, plan.record.settings, plan.data.refined

    def amount(names: Sequence[str]) -> str:
        return f"{len(names)} {plan.task.noun if len(names) == 1 else plan.task.nouns}"

    new = f"{len(labels.new)}: {', '.join(labels.new)}" if labels.new else "none"
    return [
        f"The model has {amount(labels.old)} and gains {new}. The method is {plan.record.method}."
        if plan.old
        else f"Learning {amount(labels.new)}: {', '.join(labels.new)}.",
        *([f"Refining {', '.join(refined)}."] if refined else []),
        f"{settings['images']} training and {counted(settings['validation_images'], 'validation image[|s]')}; "
        f"{counted(settings['epochs'], 'epoch[|s]')} in batches of {settings['batch_size']} at a peak learning rate of "
        f"{settings['lr']:g}, on the {'GPU' if plan.device.type == 'cuda' else 'CPU'} in {settings['precision']}.",
        *plan.recipe.reasons.values(),
        *plan.manifest.branch_notes,
        *_labelling_notes(plan),
        *plan.task.architecture.describe(plan.base, plan.config, labels),
        *conversion_notes(plan.manifest),
    ]


def surveyed(plan: Plan) -> list[str]:
    """What the old model makes of the step's images. It may refuse them."""
    return plan.task.data.survey(plan.old, plan.data.train, plan.data.framing) if plan.old else []


def _labelling_notes(plan: Plan) -> list[str]:
    lines, job = [], plan.data.labelling
    predicted = sum(image.model_labelled for image in plan.data.train.images)
    if predicted and MERGED not in plan.record.settings:
        lines.append(
            f"{counted(predicted, 'image[ is|s are]')} model-labelled, and no such image is held out for scoring."
        )
    if job and job.unlabelled.images:
        again = f", and then the student does, for {job.rounds} rounds in all" if job.rounds > 1 else ""
        lines.append(
            f"{len(job.labelled.images)} of the training images come from the label file. "
            f"The labeller {job.name} marks the other {len(job.unlabelled.images)}{again}."
        )
    elif job:
        lines.append(f"The labeller {job.name} learns from the images too, for later steps.")
    elif count := plan.record.settings.get("unlabelled_images"):
        lines.append(
            f"{counted(count, 'of the training images [is unlabelled, and only keeps|are unlabelled, and only keep]')} "
            f"the old {plan.task.nouns}."
        )
    elif count := plan.record.settings.get("photos"):
        lines.append(f"The step rehearses on {counted(count, 'unlabelled image[|s]')}.")
    return lines
