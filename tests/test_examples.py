"""The example notebooks run from top to bottom."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "examples").glob("*.ipynb"))
CHECKS = {
    "tour": "assert model.evaluate()['auroc'] > 0.6 and (folder / 'churn.html').exists()",
    "flights": "assert len(db.schema.links) == 3 and model.evaluate()['auroc'] > 0.7",
    "custom_pyg": "assert roc_auc_score(torch.cat(labels), torch.cat(scores)) > 0.6",
}
"""What must be true once each notebook has run."""


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_is_stored_without_outputs(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    notebook.cells.append(nbformat.v4.new_code_cell(CHECKS[path.stem]))
    for name, value in {"TMPDIR": tmp_path, "IPYTHONDIR": tmp_path, "OMP_NUM_THREADS": 1}.items():
        monkeypatch.setenv(name, str(value))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    # A view that fails to draw does not stop its cell: the notebook shows the error as an output.
    assert [x for cell in notebook.cells for x in cell.get("outputs", ()) if x.output_type == "error"] == []


def test_nothing_says_to_install_reldl_by_its_name():
    """It is not on PyPI, where a stranger's package could take the name."""
    files = [ROOT / "README.md"]
    for folder in ("reldl", "connectors", "docs", "examples"):
        files += [file for file in (ROOT / folder).rglob("*") if file.suffix in (".py", ".md", ".ipynb")]
    by_name = re.compile(r"""pip install ['"\\]*reldl""")
    assert [file for file in files if by_name.search(file.read_text("utf-8"))] == []
