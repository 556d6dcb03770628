"""Changes a recipe's parameters by ``STEP.PARAM`` names."""

from collections.abc import Iterator, Mapping
from typing import Any

from eigenlens._errors import SettingError
from eigenlens.steps._base import Step
from eigenlens.store._steps import members


def named_steps(model: Any, name: str = "model") -> Iterator[tuple[str, Step]]:
    """Every estimator of a model with its own name, however deep it is nested."""
    if isinstance(model, Step):
        yield name, model
    for key, member in members(model):
        yield from named_steps(member, key)


def apply_settings(model: Any, settings: Mapping[str, Any]) -> None:
    steps = dict(named_steps(model))
    for key, value in settings.items():
        name, _, parameter = key.partition(".")
        if name not in steps:
            raise SettingError(
                f"{key}: this recipe has no step {name!r}. Its steps: {', '.join(steps)}."
            )
        if parameter not in (known := steps[name].get_params()):
            raise SettingError(
                f"{key}: the step {name!r} has no parameter {parameter!r}. "
                f"Its parameters: {', '.join(known) or 'none'}."
            )
        steps[name].set_params(**{parameter: value})
    for name, step in steps.items():
        try:
            step.check_settings()
        except SettingError as error:
            raise SettingError(f"In the step {name!r}: {error}") from None
