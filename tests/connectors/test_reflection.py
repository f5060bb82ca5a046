"""What SQLAlchemy says while it describes a table."""

import warnings

import pytest
import sqlalchemy as sa

from tests.connectors.support import load, values


@pytest.mark.filterwarnings("error")
def test_sqlalchemy_is_quiet_for_reldl_alone_and_filters_set_meanwhile_stay(tmp_path):
    engine = sa.create_engine(f"other:///{tmp_path}/shop.db", poolclass=sa.NullPool)
    with engine.begin() as session:
        session.exec_driver_sql("CREATE TABLE users (name TEXT)")
        session.exec_driver_sql("CREATE INDEX by_name ON users (lower(name))")
        session.exec_driver_sql("INSERT INTO users VALUES ('Ann')")

    def as_another_thread_might(inspector, table, column):
        warnings.filterwarnings("ignore", "set meanwhile")

    sa.event.listen(sa.Table, "column_reflect", as_another_thread_might)
    try:
        assert values(load(engine)["users"]) == {"name": ["Ann"]}
    finally:
        sa.event.remove(sa.Table, "column_reflect", as_another_thread_might)
    warnings.warn("set meanwhile", stacklevel=1)
    with pytest.raises(sa.exc.SAWarning):
        sa.Table("users", sa.MetaData(), autoload_with=engine)
