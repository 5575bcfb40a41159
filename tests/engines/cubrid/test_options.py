"""URLs, which are checked at start without a server."""

import subprocess
import sys

import pytest

from dbloupe.config.url import parse_url
from dbloupe.engines import SettingsError, engine_for


@pytest.mark.parametrize(
    ("url", "told"),
    [
        ("cubrid://u@h/db?charst=utf8", "Did you mean charset?"),
        ("cubrid://u@h/db?charset=sjis", "utf8, euckr, iso88591"),
        ("cubrid://u@h/db?tls=yes", "false, true, unverified"),
        ("cubrid://u@h/db?tls=false&tls_ca=ca.pem", "tls_ca has no effect"),
        ("cubrid://u@h/db?tls_ca=missing.pem", "tls_ca cannot be read"),
        ("cubrid://u@h", "one broker and a database"),
        ("cubrid://u@a,b/db", "one broker and a database"),
        (f"cubrid://{'가' * 11}@h/db", "at most 32 bytes"),
    ],
)
def test_a_bad_url_stops_the_start_and_says_why(url, told):
    with pytest.raises(SettingsError) as raised:
        engine_for(parse_url(url))
    assert told in str(raised.value)


def test_checking_a_url_loads_no_driver():
    program = """
import sys
from dbloupe.config.url import parse_url
from dbloupe.engines import engine_for
engine_for(parse_url("cubrid://h/db?charset=EUC-KR&tls=Unverified"))
sys.exit("pycubrid" in sys.modules)"""
    subprocess.run([sys.executable, "-c", program], check=True)
