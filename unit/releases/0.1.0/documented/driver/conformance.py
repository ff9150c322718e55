from vmoperator.conformance import CHECKS, Skipped, Subject


@pytest.mark.parametrize("check", CHECKS, ids=str)
async def test_conformance(check):
    try:
        await check.run(Subject(open=MyDriver, image="debian-12"))
    except Skipped as why:
        pytest.skip(str(why))
