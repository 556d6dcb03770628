"""Changes a recipe's parameters by ``STEP.PARAM`` names."""

from collections.abc import Mapping
from typing import Any

from eigenlens._device import check_device, cupy
from eigenlens._errors import SettingError
from eigenlens._progress import note
from eigenlens.model._structure import all_steps, own_steps


def apply_settings(model: Any, settings: Mapping[str, Any]) -> None:
    steps = dict(all_steps(model))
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
    for name, step in own_steps(model):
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
    keys = [key for key in model.get_params() if key.split("__")[-1] == "device"]
    if device == "cuda":
        cupy()
        able = [name for name, step in own_steps(model) if hasattr(step, "device")]
        note(f"These steps use the GPU, and any others the CPU: {', '.join(able) or 'none'}.")
    return model.set_params(**dict.fromkeys(keys, device))
