class Explanation: ...


def explain(summaries, scorer, classes, snapshot, rows, cutoffs):
    raise NotImplementedError


def importance_of(summaries, scorer, snapshot, rows, cutoffs):
    return []


def importance_frame(stored, by):
    raise NotImplementedError
