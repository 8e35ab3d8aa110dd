from pyomo_realistic import __version__

project, release = "pyomo-realistic", __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
suppress_warnings = ["ref.ref"]  # Pyomo's generated list of options links to a label of its own manual.
exclude_patterns = ["_build"]
myst_heading_anchors = 3
default_role = "literal"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
