"""Sphinx settings."""

import sklearn_ultrasync

project = "sklearn-ultrasync"
copyright = "2027, the sklearn-ultrasync developers"
release = sklearn_ultrasync.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates"]
default_role = "literal"
autodoc_typehints = "none"
suppress_warnings = ["ref.ref"]  # docstrings inherited from scikit-learn link into its own manual
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "remove_config_comments": True,
    "abort_on_example_error": True,
    "ignore_repr_types": r"sklearn|matplotlib",
}

html_theme = "pydata_sphinx_theme"
html_title = project
html_show_sourcelink = False
html_sidebars = {"*": []}
html_theme_options = {"header_links_before_dropdown": 6}
