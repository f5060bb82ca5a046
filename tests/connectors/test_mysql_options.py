"""A MySQL URL gets the TLS that it asks for, or an error."""

import ssl

import pytest
import sqlalchemy as sa

from reldl_connectors import ConnectorError, open_source
from reldl_connectors.mysql_options import for_pymysql


def arguments(options):
    return for_pymysql(sa.make_url(f"mysql://user@127.0.0.1/shop?{options}"))[1]


@pytest.mark.parametrize(
    ("options", "checks_certificate", "checks_name"),
    [
        ("ssl-mode=REQUIRED", False, False),
        ("ssl=true", False, False),
        ("sslmode=verify-ca", True, False),
        ("sslMode=VERIFY_IDENTITY", True, True),
        ("ssl_mode=preferred&ssl_verify_identity=1", True, True),
        ("ssl-capath=.", True, False),
        ("ssl_capath=.", True, True),
        ("ssl_capath=.&ssl_check_hostname=false", True, False),
    ],
)
def test_what_is_verified(options, checks_certificate, checks_name):
    context = arguments(options)["ssl"]
    assert (context.verify_mode == ssl.CERT_REQUIRED, context.check_hostname) == (
        checks_certificate,
        checks_name,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("ssl-mode=sure", "ssl-mode must be one of"),
        ("ssl=perhaps", "must be true or false"),
        ("ssl=false&ssl-mode=REQUIRED", "both turns TLS off and asks"),
        ("ssl-mode=REQUIRED&sslmode=disable", "twice"),
        ("ssl-ca=missing.pem", "Check the URL's ssl-ca"),
        ("tls-version=TLSv1", "tls-version must name"),
        ("ssl-moode=REQUIRED", "no option 'ssl-moode'.*Did you mean 'ssl_mode'"),
    ],
)
def test_options_that_cannot_be_honoured(options, message):
    with pytest.raises(ConnectorError, match=message):
        arguments(options)


def test_a_server_without_tls_is_refused_only_where_tls_is_required(mariadb_server):
    name = mariadb_server.create_database()
    mariadb_server.run(name, "CREATE TABLE t (id INT)")
    url = mariadb_server.url(name)
    for options in ("ssl-mode=PREFERRED", "ssl=false"):
        assert list(open_source(f"{url}?{options}").catalog().tables) == ["t"]
    with pytest.raises(ConnectorError, match="SSL is required"):
        open_source(f"{url}?ssl-mode=REQUIRED").catalog()
