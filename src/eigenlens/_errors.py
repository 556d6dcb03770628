"""The errors that a user can put right."""


class InputError(ValueError):
    """An image, folder, label file or model file cannot be used. The message says why.

    Examples
    --------
    >>> import eigenlens as el
    >>> el.read_image("missing.png")
    Traceback (most recent call last):
    eigenlens._errors.InputError: missing.png: No such file or directory.
    """


class SettingError(InputError):
    """A parameter has a value that makes no sense.

    Examples
    --------
    >>> import eigenlens as el
    >>> el.lbp([[0]], n_points=40)
    Traceback (most recent call last):
    eigenlens._errors.SettingError: n_points must be a whole number from 1 to 32, got 40.
    """
