import asyncio
import signal

import pytest

from muster.workflows.checking import run_checks
from validation.options import Options


@pytest.mark.parametrize(("inherited", "stops"), [(signal.SIG_DFL, True), (signal.SIG_IGN, False)])
def test_a_hang_up_stops_the_checks_except_under_nohup(inherited, stops):
    options = Options()

    async def hang_up(_):
        signal.raise_signal(signal.SIGHUP)
        await asyncio.sleep(0.1)
        return []

    before = signal.signal(signal.SIGHUP, inherited)
    try:
        run_checks(hang_up, options, as_json=True)
    finally:
        signal.signal(signal.SIGHUP, before)
    assert options.stop.is_set() is stops
