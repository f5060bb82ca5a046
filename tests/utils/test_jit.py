from numba.core import caching

from reldl.utils.jit import kernel


def test_a_read_only_installation_with_no_home_compiles_and_leaves_no_folder(tmp_path, monkeypatch):
    def double(number):
        return 2 * number

    def refuse(_):
        raise PermissionError

    for name in ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    monkeypatch.setattr("os.access", lambda *_: False)
    monkeypatch.setattr(caching.InTreeCacheLocator, "ensure_cache_path", refuse)
    monkeypatch.chdir(tmp_path)
    assert kernel(double)(2) == 4
    assert not list(tmp_path.iterdir())
