"""Comments of a task file that could be taken for something else."""

import pytest

from reldl.task.task_file import read_task_file


def options_of(text, folder):
    (folder / "task.sql").write_text(text)
    return read_task_file(folder / "task.sql")[1]


@pytest.mark.parametrize(
    "condition", ["where age >> > 3", "where joined < $cutoff and", "where plan is nt null"]
)
def test_a_mistaken_condition_in_small_letters_is_not_dropped_as_prose(condition, tmp_path):
    text = f"-- population: select id from customers\n-- {condition}\nselect 1"
    assert options_of(text, tmp_path) == {"population": f"select id from customers\n {condition}"}


def test_a_line_comment_opens_no_block(tmp_path):
    text = "-- Reads exports/*.csv\n/* -- gap: 1d\n*/\n-- horizon: 30d\nselect 1 /* one */"
    assert options_of(text, tmp_path) == {"horizon": "30d"}
