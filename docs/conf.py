"""Settings of the manual's site: python -m sphinx -W --keep-going -b html docs build/site"""

import re

import eigenlens

project = "eigenlens"
release = eigenlens.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

# Headings get the anchors that code hosts give them, so one link works in both places.
myst_heading_anchors = 4

default_role = "py:obj"  # `train` in a docstring is a link
autodoc_typehints = "none"  # the docstrings give the types in words
autodoc_member_order = "bysource"
autodoc_default_options = {"members": True, "inherited-members": True}
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]  # allows several names on a line
napoleon_use_rtype = False

html_theme = "furo"
html_title = f"eigenlens {release}"
html_show_copyright = False
html_copy_source = False


# Of a step's methods, these are the ones that a user calls.
_CALLED = {
    "accepts", "calibrate", "class_scores", "code_images", "decision_function", "fit",
    "get_feature_names_out", "inverse_transform", "partial_fit", "predict", "predict_proba",
    "scalings_", "score", "transform",
}  # fmt: skip


def _skip_plumbing(app, what, name, member, skip, options):
    """Leave out scikit-learn's own methods, and those by which a model drives its steps."""
    function = getattr(member, "fget", None) or getattr(member, "func", member)
    if not str(getattr(function, "__module__", "")).startswith("eigenlens"):
        return True
    owner = getattr(eigenlens, getattr(function, "__qualname__", "").partition(".")[0], None)
    return None if name in _CALLED or (owner and not hasattr(owner, "get_params")) else True


def _escape(app, what, name, member, options, lines):
    """Outside code, reStructuredText would take mean_ for a link and |x| for a substitution."""
    for index, line in enumerate(lines):
        if line.strip() == "Examples":
            break
        lines[index] = re.sub(r"(`+.*?`+)|(\||(?<=\w)_\b)", lambda m: m[1] or f"\\{m[2]}", line)


def _wrap_output(app, page, template, context, tree):
    """Wrap long lines of output as a terminal does, unless they make a table."""
    if "body" in context:
        output = r'(highlight-(?:console|text) [^>]*><div class="highlight"><pre)(>[^─]*?</pre>)'
        context["body"] = re.sub(output, r'\1 style="white-space: pre-wrap"\2', context["body"])


def setup(app):
    app.connect("autodoc-skip-member", _skip_plumbing)
    app.connect("autodoc-process-docstring", _escape, priority=400)  # before napoleon reads it
    app.connect("html-page-context", _wrap_output)
