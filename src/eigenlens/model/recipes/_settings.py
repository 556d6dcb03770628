"""Changes a recipe's parameters by ``STEP.PARAM`` names."""

from collections.abc import Iterator, Mapping
from typing import Any

from eigenlens._device import check_device, cupy
from eigenlens._errors import SettingError
from eigenlens._progress import note
from eigenlens.model.store._steps import members
from eigenlens.steps._base import Step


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
        if parameter == "false_accept_rate" and not hasattr(steps.get(name), parameter):
            raise SettingError(
                "Only the recipe 'faces' answers unknown, and has a false-accept rate."
            )
        if name not in steps:
            raise SettingError(
                f"{key}: this recipe has no step {name!r}. Its steps: {', '.join(steps)}."
            )
        if parameter not in (known := steps[name].get_params()):
            raise SettingError(
                f"{key}: the step {name!r} has no parameter {parameter!r}. "
                f"Its parameters: {', '.join(known) or 'none'}."
            )
        # On a command line, the mapping "none" reads the same as no value.
        is_word = value is None and isinstance(known[parameter], str)
        steps[name].set_params(**{parameter: "none" if is_word else value})
    for name, step in steps.items():
        try:
            step.check_settings()
        except SettingError as error:
            raise SettingError(f"In the step {name!r}: {error}") from None


def use_device(model: Any, device: str) -> Any:
    """Run on ``device`` every step of a model that can, and return the model.

    Examples
    --------
    >>> import eigenlens as el
    >>> el.use_device(el.recipe("lbph"), "cpu")["classify"].device
    'cpu'
    """
    check_device(device)
    able = {name: step for name, step in named_steps(model) if hasattr(step, "device")}
    if device == "cuda":
        cupy()
        note(f"These steps use the GPU, and any others the CPU: {', '.join(able) or 'none'}.")
    for step in able.values():
        step.set_params(device=device)
    return model
