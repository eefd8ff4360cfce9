"""Sphinx settings."""

import os
import sys
from pathlib import Path

import genesieve

sys.path.insert(0, str(Path(__file__).parent))

project = "genesieve"
author = copyright = "The genesieve developers"
release = genesieve.__version__
extensions = ["myst_nb", "sphinx.ext.autosummary", "sphinx.ext.napoleon", "stage_tutorials"]
exclude_patterns = ["_build"]
html_theme = "furo"

default_role = "literal"
autodoc_typehints = "none"
autodoc_default_options = {
    "members": True,
    "exclude-members": "set_fit_request, set_partial_fit_request",
}
napoleon_use_rtype = False
napoleon_use_ivar = True

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 600
nb_merge_streams = True
# The notebooks inherit these, which keep progress bars off the pages.
os.environ.update(TQDM_DISABLE="1", PYTHONWARNINGS="ignore:IProgress not found")
