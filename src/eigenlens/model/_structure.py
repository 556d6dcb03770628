"""Walks through pipelines and unions, whoever made their steps."""

from collections.abc import Sequence
from typing import Any

from sklearn.pipeline import FeatureUnion, Pipeline

from eigenlens.steps._base import ImageStep, PictureStep, Step

Steps = Sequence[tuple[str, Any]]


def members(step: Any) -> Steps:
    """The named steps of a pipeline or a union; none for any other step."""
    if isinstance(step, Pipeline | FeatureUnion):
        return list(step.steps if isinstance(step, Pipeline) else step.transformer_list)
    return []


def chain(name: str, step: Any) -> Steps:
    """The steps that run one after another: nested pipelines opened, and placeholders left out."""
    if isinstance(step, Pipeline):
        return [link for member in step.steps for link in chain(*member)]
    return [] if step is None or isinstance(step, str) else [(name, step)]


def all_steps(model: Any, name: str = "model") -> Steps:
    """Every single estimator of a model with its own name, however deep it is nested."""
    if parts := members(model):
        return [pair for key, member in parts for pair in all_steps(member, key)]
    return chain(name, model)


def own_steps(model: Any, kinds: Any = Step) -> Steps:
    """Those of `all_steps` that are eigenlens's, or of these kinds."""
    return [(name, step) for name, step in all_steps(model) if isinstance(step, kinds)]


def learns(step: Any) -> bool:
    """Our steps say whether they do. Those of other libraries are always fitted."""
    return any(not isinstance(own, Step) or own.learns for _, own in all_steps(step))


def is_image_step(step: Any) -> bool:
    """Whether it is one, or a union of them, and so needs no more than a sample to be fitted."""
    return all(isinstance(own, ImageStep) for _, own in all_steps(step))


def _first_grey_steps(steps: Steps) -> list[Step | None]:
    """For each branch, the step at which colour ends; or None if colour may matter to its end."""
    for _, step in steps:
        if isinstance(step, FeatureUnion):
            return [end for member in members(step) for end in _first_grey_steps(chain(*member))]
        if not (isinstance(step, Step) and step.uses_colour):
            return [step if isinstance(step, Step) else None]
    return [None]


def uses_colour(steps: Steps) -> bool:
    """Whether a branch can use colour, and every other one makes its own grey."""
    ends = _first_grey_steps(steps)
    return None in ends and all(isinstance(end, PictureStep | None) for end in ends)
