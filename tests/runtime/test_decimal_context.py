"""The driver's decimal context goes with the job, and stays on no worker."""

import decimal
import subprocess
import sys
from decimal import Decimal

from support import listed

import daskmr as mr
from daskmr.hadoop.aggregate import java_double

PRICES = ["2.665", "1.005", "0.125"] * 4


def cents(text):
    return Decimal(text).quantize(Decimal("0.01")), Decimal(text) / 7


def test_every_task_has_it_and_a_later_job_does_not(client):
    bag = mr.from_sequence(PRICES, npartitions=6).map(cents)
    for scheduler in ("sync", "threads", client):
        with decimal.localcontext(prec=5, rounding=decimal.ROUND_HALF_UP):
            assert bag.compute(scheduler=scheduler) == list(map(cents, PRICES))
        assert bag.compute(scheduler=scheduler) == list(map(cents, PRICES))


def test_what_a_task_sets_reaches_no_other_task_and_not_the_driver(client):
    def shorten(_):
        decimal.getcontext().prec -= 1
        return decimal.getcontext().prec

    for scheduler in ("sync", "threads", client):
        assert mr.from_sequence(range(8), npartitions=8).map(shorten).compute(scheduler=scheduler) == [27] * 8
    assert decimal.getcontext().prec == 28


def test_keys_and_streaming_sums_do_not_depend_on_it():
    keys = [Decimal("0.12346"), Decimal("123456"), Decimal("0.12345")]
    pairs = mr.from_sequence([(key, 1) for key in keys])
    with decimal.localcontext(prec=2, traps=[decimal.FloatOperation, decimal.Inexact]):
        for reducers in (None, 1):
            groups = mr.map_reduce(pairs, None, listed, reducers=reducers).compute(scheduler="sync")
            assert [key for key, _ in groups] == sorted(keys)
        assert java_double(10000001.0) == b"1.0000001E7"


SCRIPT = """
import decimal, sys
from decimal import Decimal
import daskmr as mr
from daskmr.runtime.cluster import embedded

decimal.setcontext(decimal.Context(prec=3, rounding=decimal.ROUND_HALF_UP))
rounded = mr.from_sequence(["2.665"] * 8, npartitions=4).map(lambda text: Decimal(text) * 1)
print(*set(rounded.compute()), embedded.is_running())
print(*set(rounded.compute(workers=1)), embedded.is_running())
"""


def test_the_head_start_and_the_embedded_cluster_round_alike(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    printed = subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True)
    assert printed.splitlines() == ["2.67 False", "2.67 True"]
