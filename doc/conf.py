"""Sphinx's settings for the manual."""

from importlib.metadata import version as installed_version

project = "ndftree"
release = installed_version(project)
html_title = f"{project} {release}"
html_theme = "furo"
html_theme_options = {"light_css_variables": {"code-font-size": "75%"}}
html_show_copyright = False

extensions = [
    "matplotlib.sphinxext.plot_directive",
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
]
default_role = "py:obj"
smartquotes = False
myst_heading_anchors = 3

add_module_names = False
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,ClassifierMixin,RegressorMixin,Module,Sequence",
    "exclude-members": "get_params,set_params,get_metadata_routing,set_fit_request,"
    "set_predict_request,set_predict_proba_request,set_score_request,count,index",
}
autodoc_member_order = "groupwise"
autodoc_typehints = "none"
napoleon_custom_sections = [("Attributes", "params_style")]
strip_signature_backslash = True  # keeps the underscore that ends a fitted attribute
napoleon_use_param = False
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

plot_formats = [("png", 90)]
plot_html_show_formats = plot_html_show_source_link = False
plot_include_source = plot_apply_rcparams = True
plot_rcparams = {"savefig.bbox": "tight"}
