"""Walks through pipelines and unions, whoever made their steps."""

from collections.abc import Sequence
from typing import Any

from sklearn.pipeline import FeatureUnion, Pipeline

from eigenlens.steps._base import Step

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
    if isinstance(step, FeatureUnion):
        return any(learns(link) for member in members(step) for _, link in chain(*member))
    return not isinstance(step, Step) or step.learns


def without(step: Any, gone: Sequence[Any]) -> Any:
    """A pipeline of the same shape, sharing its steps, in which some are passed through."""
    if not any(link is other for _, link in chain("", step) for other in gone):
        return step
    return (
        Pipeline([(n, without(s, gone)) for n, s in step.steps])
        if isinstance(step, Pipeline)
        else "passthrough"
    )
