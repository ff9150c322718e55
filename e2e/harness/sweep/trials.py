"""The recording, and the trials that are held against it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import yaml

from e2e.harness.report import failure_report
from e2e.harness.sweep.life import live
from e2e.harness.sweep.stages import STAGES, Plan
from e2e.harness.sweep.state import difference
from vmoperator.sandbox.errors import SandboxError

PATIENCE = 60
TRIES = 3


@dataclass(frozen=True)
class Recording:
    points: dict[str, str]
    """Each point, in order, with its stage."""
    states: dict[str, dict]
    """How each stage ended."""
    plan: Plan


@dataclass(frozen=True)
class Outcome:
    point: str
    problem: str | None = None
    reached: bool = True


def record(cluster, open_backend, plan=STAGES):
    """`plan` may be just its stages."""
    plan = plan if isinstance(plan, Plan) else Plan(plan)
    points, states = {}, {}
    with live(cluster, open_backend, setting_up=bool(plan.set_up)) as life:
        for stage in filter(None, (plan.set_up, *plan.stages, plan.clean_up)):
            life.begin(stage)
            state = states[stage.name] = life.settle(stage.done, PATIENCE)
            if not stage.done(state):
                raise SandboxError(
                    f"Even without a fault, {stage.name} does not end as it should:\n"
                    f"{yaml.safe_dump(state)}{_logs(life)}"
                )
            if stage is plan.set_up:
                life.operator.end_set_up()
            if stage is not plan.clean_up:
                for point in life.operator.passed():
                    points.setdefault(point, stage.name)
    if not any(point.split()[1] == "provider" for point in points):
        raise SandboxError("The taps saw no call to the provider. Has the driver changed?")
    return Recording(points, states, plan)


def try_point(cluster, open_backend, recording, point):
    """The order in which two controllers act decides on some calls, so a life may lack one."""
    try:
        for _ in range(TRIES):
            with live(cluster, open_backend, point, bool(recording.plan.set_up)) as life:
                if problem := first_problem(life, recording):
                    return Outcome(point, problem + _logs(life))
                if life.crashed:
                    return Outcome(point)
    except SandboxError as error:
        return Outcome(point, str(error))
    passed = "\n".join(life.operator.passed())
    return Outcome(point, f"The point was never reached. These were:\n{passed}", reached=False)


def sweep(cluster, open_backend, recording, points, jobs):
    """Yields the Outcome of each point, in order."""
    with ThreadPoolExecutor(jobs) as pool:
        try:
            yield from pool.map(lambda p: try_point(cluster, open_backend, recording, p), points)
        finally:
            pool.shutdown(cancel_futures=True)


def first_problem(life, recording):
    plan = recording.plan
    for stage in filter(None, (plan.set_up, *plan.stages)):
        expected = recording.states[stage.name]
        life.begin(stage)
        state = life.settle(expected.__eq__, PATIENCE)
        if state != expected:
            return f"{stage.name} ended differently:\n{difference(expected, state)}"
        if stage is plan.set_up:
            life.operator.end_set_up()
        if plan.clean_up and life.crashed and stage.can_be_last:
            return _left_behind(life, plan.clean_up, state)
    return None


def _left_behind(life, clean_up, before):
    life.begin(clean_up)
    state = life.settle(clean_up.done, PATIENCE)
    if not clean_up.done(state):
        return f"The clean-up left something:\n{yaml.safe_dump(state)}"
    grown = [key for key in state if key.endswith("ever created") and state[key] != before[key]]
    return f"The clean-up added to the {grown[0]}." if grown else None


def _logs(life):
    return "".join(f"\n--- {title}\n{text}" for title, text in failure_report(life.operators, []))
