"""Sphinx's settings. `make doc` builds the manual."""

from importlib import metadata

project = "pycuda_coop"
release = metadata.version(project)
extensions = ["sphinx.ext.autodoc", "myst_parser"]
default_role = "literal"
add_module_names = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
toc_object_entries = False
html_show_copyright = False
html_theme_options = {"page_width": "1100px"}
