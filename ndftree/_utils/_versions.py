"""The version, and the facts that a bug report needs."""

import platform
from importlib.metadata import version

from threadpoolctl import threadpool_info

from .._core._kernels import instruction_set, supported_instruction_sets
from .._core.threads._parallel import has_openmp
from ._threads import count_threads

__version__ = version("ndftree")


def show_versions() -> None:
    """Print the versions, the instruction set and the threads in use."""
    facts = {
        "ndftree": __version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
        **{name: version(name) for name in ("numpy", "scipy", "scikit-learn", "joblib")},
        "kernels": f"{instruction_set()} (of {', '.join(supported_instruction_sets())})",
        "OpenMP": "yes" if has_openmp() else "no",
        "threads": str(count_threads(None)),
        "thread pools": ", ".join(
            f"{pool['prefix']} ({pool['num_threads']})" for pool in threadpool_info()
        ),
    }
    for name, fact in facts.items():
        print(f"{name:>12}: {fact}")
