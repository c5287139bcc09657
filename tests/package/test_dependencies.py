"""What the library needs installed, and what it says when an extra is not."""

import re
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path
from pkgutil import resolve_name

import pytest
from helpers import run_script
from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[2]

# Hides every installed distribution but those named, and those that they require.
ONLY = """
import sys
from importlib import machinery, metadata
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

def with_requirements(name):
    yield canonicalize_name(name)
    for required in map(Requirement, metadata.requires(name) or []):
        if not required.marker or required.marker.evaluate({"extra": ""}):
            yield from with_requirements(required.name)

kept = {"ndftree"}.union(*(with_requirements(Requirement(name).name) for name in KEPT))
owners = metadata.packages_distributions()
hidden = {name for name in owners if kept.isdisjoint(map(canonicalize_name, owners[name]))}
hidden -= sys.stdlib_module_names

class Finder(machinery.PathFinder):
    @classmethod
    def find_spec(cls, name, *others):
        return None if name in hidden else super().find_spec(name, *others)

sys.meta_path[sys.meta_path.index(machinery.PathFinder)] = Finder
for name in [name for name in sys.modules if name.partition(".")[0] in hidden]:
    del sys.modules[name]

import numpy as np
import ndftree

X = np.random.default_rng(0).normal(size=(60, 3))
y = X[:, 0] > 0
"""


def run_with_only(kept, script, folder):
    return run_script(f"import os\nos.chdir({str(folder)!r})\nKEPT = {kept}{ONLY}{script}")


def test_arrays_need_only_scikit_learn_and_what_it_needs(tmp_path):
    script = """
for name in ndftree.__all__:
    if name.endswith(("Classifier", "Regressor")):
        model = getattr(ndftree, name)(random_state=0).fit(X, y)
        ndftree.save(model, "m.ndf")
        print(ndftree.load("m.ndf").score(X, y) > 0.5)
image = np.arange(400.0).reshape(20, 20)
print(ndftree.NeuralDecisionForestSegmenter().fit(image, image > 99).score(image, image > 99) > 0.5)
model = ndftree.NeuralDecisionForestClassifier().fit(X, y)
ndftree.inspection.explain(model, X, background=X)
ndftree.export_c(model, "m.c")
try:
    import pandas
except ImportError:
    print("hidden")
"""
    assert run_with_only(["scikit-learn"], script, tmp_path).split() == ["True"] * 11 + ["hidden"]


def test_a_plain_install_runs_the_commands_and_names_each_missing_extra(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    script = """
from importlib import import_module
from ndftree._cli import main

np.savetxt("t.csv", np.c_[X, y], delimiter=",", header="a,b,c,y", comments="")
for command in "fit t.csv --target y -o m.ndf", "inspect m.ndf t.csv --html r.html":
    assert main(command.split()) == 0
model, image = ndftree.NeuralDecisionTreeClassifier().fit(X, y), np.eye(20)
for name in "v.nii", "config.json", "model.safetensors":
    open(name, "wb").close()
for call in [
    lambda: import_module("ndftree.dask"),
    lambda: import_module("ndftree.torch"),
    lambda: ndftree.export_onnx(model, "m.onnx"),
    lambda: ndftree.inspection.explain(model, X, background=X).to_shap(),
    lambda: ndftree.io.read_volume("v.nii"),
    lambda: ndftree.NeuralDecisionForestSegmenter(backbone=".").fit(image, image > 0),
]:
    try:
        call()
    except (ModuleNotFoundError, ValueError) as error:
        print(error)
"""
    said = run_with_only(project["dependencies"], script, tmp_path)
    named = re.findall(r"pip install 'ndftree\[(\w+)\]'", said)
    # Only napari itself opens the plugin.
    assert sorted(named) == sorted(project["optional-dependencies"].keys() - {"all", "napari"})


def minimums(lines):
    """Return the version in each requirement that has one, and that holds on every platform."""
    requirements = [Requirement(line) for line in lines if not line.startswith("#")]
    return {
        requirement.name: Version(clause.version)
        for requirement in requirements
        for clause in requirement.specifier
        if clause.operator in (">=", "==") and not requirement.marker
    }


def test_the_minimum_versions_are_the_same_everywhere():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    oldest = minimums((ROOT / "tools/oldest.txt").read_text("utf-8").splitlines())
    extras = project["optional-dependencies"]
    del extras["napari"]  # it needs newer versions of the others
    for lines in project["dependencies"], *extras.values():
        assert minimums(lines).items() <= oldest.items()
    recipe = (ROOT / "conda/recipe.yaml").read_text("utf-8").partition("  run:")[2]
    in_conda = minimums(re.findall(r"- ([\w-]+ >=[\d.]+)", recipe.replace("-base", "")))
    assert len(in_conda) > 10
    assert in_conda.items() <= oldest.items()


def test_transformers_accepts_the_oldest_torch():
    pytest.importorskip("transformers")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    oldest = minimums(project["optional-dependencies"]["backbone"])["torch"]
    wanted = [r for r in map(Requirement, metadata.requires("transformers")) if r.name == "torch"]
    assert wanted
    assert all(oldest in requirement.specifier for requirement in wanted)


def test_no_benchmark_skips_this_version():
    pytest.importorskip("ndftree._core._testing")
    sources = [path.read_text("utf-8") for path in ROOT.glob("asv_benchmarks/benchmarks/*.py")]
    names = re.findall(r'"(ndftree[.:][\w.:]+)"', "".join(sources))
    assert len(names) > 10
    assert all(map(resolve_name, names))


def test_sources_that_are_not_compiled_say_so(tmp_path):
    # Without site-packages, nothing redirects the import to a build.
    (tmp_path / "ndftree" / "_core").mkdir(parents=True)
    for name in "__init__.py", "_check_build.py":
        (tmp_path / "ndftree" / name).write_bytes((ROOT / "ndftree" / name).read_bytes())
    command = [sys.executable, "-S", "-c", "import ndftree"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "which are not compiled. Run `pip install .`" in result.stderr
