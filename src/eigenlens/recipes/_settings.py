"""Changes a recipe's parameters by ``STEP.PARAM`` names."""

from collections.abc import Mapping
from copy import copy
from typing import Any

from eigenlens._device import require_device
from eigenlens._messages import SettingError, note
from eigenlens._settings import is_list
from eigenlens.model._model import Model
from eigenlens.model._structure import all_steps, own_steps

_ABSENT = {
    "min_face": "This model does not look for faces, so it has no smallest face.",
    "false_accept_rate": "Only the recipe 'faces' answers unknown, and has a false-accept rate.",
}


def apply_settings(model: Any, settings: Mapping[str, Any]) -> None:
    steps = dict(all_steps(model))
    for key, value in settings.items():
        name, _, parameter = key.partition(".")
        if parameter in _ABSENT and not hasattr(steps.get(name), parameter):
            raise SettingError(_ABSENT[parameter])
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
            listed = any(k.startswith(f"{name}.") and is_list(v) for k, v in settings.items())
            hint = " A list is one value. To compare several, sweep them in 'evaluate'." * listed
            raise SettingError(f"In the step {name!r}: {error}{hint}") from None


def with_min_face(model: Model, min_face: int | None) -> Model:
    """A model that looks for faces of another size. It shares all else with the first."""
    if min_face is None:
        return model
    if getattr(model.finder, "framing_", None) is None:
        raise SettingError(_ABSENT["min_face"])
    other, finder = copy(model), copy(model.finder)
    assert finder
    finder.set_params(min_face=min_face).check_settings()
    other.steps = [(name, finder if step is model.finder else step) for name, step in model.chain]
    return other


def use_device(model: Any, device: str) -> Any:
    """Run on ``device`` every step of a model that can, and return the model.

    Examples
    --------
    >>> import eigenlens as el
    >>> el.use_device(el.recipe("lbph"), "cpu")["classify"].device
    'cpu'
    """
    require_device(device)
    keys = [key for key in model.get_params() if key.split("__")[-1] == "device"]
    if device != "cpu":
        able = [name for name, step in own_steps(model) if hasattr(step, "device")]
        note(f"These steps use the GPU, and any others the CPU: {', '.join(able) or 'none'}.")
    return model.set_params(**dict.fromkeys(keys, device))
