"""PyG writes a module to the temporary folder for each kind of layer that a process makes, and leaves it."""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path


def remove_generated_files() -> None:
    """For the end of the process: until then, TorchScript and tracebacks may read them."""
    for name, module in sys.modules.copy().items():
        if name.endswith(("_propagate", "_edge_updater")) and (spec := getattr(module, "__spec__", None)):
            source = Path(spec.origin or "")
            if source.name.startswith(f"{name}_") and source.parent == Path(tempfile.gettempdir()):
                with suppress(OSError):
                    source.unlink()
                    Path(spec.cached).unlink()
