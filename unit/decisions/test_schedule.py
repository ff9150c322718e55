import re
from datetime import datetime, timedelta
from itertools import product
from random import Random

import pytest

from unit.decisions.given import NOW, metadata, snapshot_object, table
from vmoperator.api import cron
from vmoperator.api.names import SCHEDULE_LABEL
from vmoperator.api.reasons import Reason
from vmoperator.api.snapshots import VirtualMachineSnapshotSchedule
from vmoperator.api.virtualmachineimage import VirtualMachineImage
from vmoperator.framework.conditions import Condition, conditions
from vmoperator.framework.objects import timestamp
from vmoperator.kinds.schedule.decide import label, plan, to_prune

LONG_AGO = "2020-01-01T00:00:00Z"


def schedule(text="0 3 * * *", zone="UTC", *, name="daily", created=LONG_AGO, status=None, keep=2):
    return VirtualMachineSnapshotSchedule(
        metadata=metadata(name, creation_timestamp=created),
        spec={"virtualMachineRef": "web", "schedule": text, "timeZone": zone, "keep": keep},
        status=status or {},
    )


def history(*phases):
    """One snapshot a day, oldest first."""
    return [
        snapshot_object(f"daily-202912{day:02}-0300", deleting=p == "Deleting", status={"phase": p})
        for day, p in enumerate(phases, 1)
    ]


def utc(text):
    return datetime.fromisoformat(f"{text}Z")


def taken_between(obj, start, end, wake_every):
    """Reconcile when the plan asks for it, and often in between. Gives the times in the names."""
    now, taken = utc(start), []
    while now < utc(end):
        made = plan(obj, [], now)
        assert made.next_at > now
        if made.take:
            taken.append(made.take["metadata"]["name"][-9:])
        obj = obj.model_copy(update={"status": made.status})
        now = min(made.next_at, now + wake_every)
    return taken


def test_a_snapshot_is_named_for_its_time_and_outlives_its_schedule():
    made = plan(schedule(), history("Ready", "Ready", "Failed"), NOW)
    assert made.take == {
        "metadata": {
            "namespace": "team",
            "name": "daily-20300102-0300",
            "labels": {SCHEDULE_LABEL: "daily"},
        },
        "spec": {"virtualMachineRef": "web"},
    }
    assert made.status.last_schedule_time == "2030-01-02T03:00:00Z"
    assert made.status.next_schedule_time == timestamp(made.next_at) == "2030-01-03T03:00:00Z"
    assert made.status.last_snapshot == "daily-20291202-0300"


# fmt: off
@table({
    "of ten years' missed times, only the latest counts":
        (schedule(status={"lastScheduleTime": LONG_AGO}), [], True),
    "a time from before the schedule existed does not":
        (schedule(created="2030-01-02T03:00:01Z"), [], False),
    "nor one that was dealt with":
        (schedule(status={"lastScheduleTime": "2030-01-02T03:00:00Z"}), [], False),
    "nor one that comes again because the clock was set back":
        (schedule(status={"lastScheduleTime": "2030-01-09T03:00:00Z"}), [], False),
    "none is added to one that is being taken": (schedule(), history("Creating", "Ready"), False),
    "or that nobody has looked at yet": (schedule(), history(None), False),
    "a bad one holds nothing up": (schedule(), history("Lost", "Failed"), True),
    "nor does one that is slow to go": (schedule(), history("Deleting"), True),
}, ("obj", "snapshots", "takes"))
def test_missed_times_do_not_pile_up(obj, snapshots, takes):
    made = plan(obj, snapshots, NOW)
    assert bool(made.take) == takes
    again = plan(obj.model_copy(update={"status": made.status}), [], NOW + timedelta(hours=1))
    assert again.take is None


@table({
    "a skipped time runs when the clock resumes":
        ("30 2 * * *", "Europe/Berlin", "2030-03-30", ["0330-0130", "0331-0100", "0401-0030"]),
    "a repeated time runs once":
        ("30 2 * * *", "Europe/Berlin", "2030-10-26", ["1026-0030", "1027-0030", "1028-0130"]),
    "several skipped times are one":
        ("*/20 2 31 3 *", "Europe/Berlin", "2030-03-30", ["0331-0100"]),
    "a day with no midnight":
        ("@daily", "America/Santiago", "2030-09-07", ["0907-0400", "0908-0400", "0909-0300"]),
    "a change of half an hour":
        ("45 1 * * *", "Australia/Lord_Howe", "2030-04-05",
         ["0405-1445", "0406-1445", "0407-1515"]),
    "a day with no last hour, which cronsim cannot walk back over":
        ("0 */23 * * 6", "America/Nuuk", "2030-03-30", ["0330-0200", "0331-0100"]),
    "a change at a quarter to three, likewise":
        ("*/30 2 7 4 *", "Pacific/Chatham", "2030-04-05", ["0406-1215", "0406-1245"]),
}, ("text", "zone", "first_day", "expected"))
def test_three_days_around_a_change_of_the_clock(text, zone, first_day, expected):
    start = f"{first_day}T00:00:00"
    end = timestamp(utc(start) + timedelta(days=3))[:-1]
    obj = schedule(text, zone, created=f"{start}Z")
    assert taken_between(obj, start, end, timedelta(minutes=25)) == expected


@table({
    "hourly": ("@hourly", "2030-01-02T04:00"),
    "weekly": ("@weekly", "2030-01-06T00:00"),
    "monthly": ("@monthly", "2030-02-01T00:00"),
    "yearly": ("@yearly", "2031-01-01T00:00"),
    "aligned with spaces": ("05  03 *   * *", "2030-01-02T03:05"),
    "names, in any case": ("0 0 * Feb mon-FRI", "2030-02-01T00:00"),
    "Sunday as 7": ("0 0 * * 7", "2030-01-06T00:00"),
    "a day and a weekday mean either": ("0 0 20 * 5", "2030-01-04T00:00"),
    "the last of the month": ("0 0 L * *", "2030-01-31T00:00"),
    "midnight": ("@midnight", "2030-01-03T00:00"),
    "a question mark, as in a CronJob": ("0 3 ? * *", "2030-01-03T03:00"),
    "a range over midnight": ("0 22-2 * * *", "2030-01-02T22:00"),
    "its step goes on after midnight": ("0 23-4/2 3 * *", "2030-01-03T01:00"),
    "a range over the weekend": ("0 0 * * sat-MON/2", "2030-01-05T00:00"),
    "a range from Sunday as 7": ("0 0 * * 7-1", "2030-01-06T00:00"),
    "leap days": ("0 0 29 2 *", "2032-02-29T00:00"),
    "once in 28 years": ("0 0 * 2 MON#5", "2044-02-29T00:00"),
}, ("text", "expected"))
def test_the_next_time(text, expected):
    assert plan(schedule(text), [], NOW).next_at == utc(expected)
# fmt: on


def test_a_timer_that_fires_a_moment_early_takes_nothing():
    obj, due = schedule(created=timestamp(NOW)), utc("2030-01-03T03:00")
    early = plan(obj, [], due - timedelta(microseconds=1))
    assert (early.take, early.next_at) == (None, due)
    assert plan(obj, [], due).take


def assert_stalls(obj, words):
    made = plan(obj, [], NOW)
    assert (made.take, made.next_at, made.status.next_schedule_time) == (None, None, None)
    assert made.status.ready.reason == Reason.INVALID_SPEC
    assert words in made.status.ready.message


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("0 0 30 2 *", id="a day that no year has"),
        pytest.param("* * */31 2 MON#5", id="parts that never meet"),
        pytest.param("0 24 * * *", id="out of range"),
        pytest.param("*/0 * * * *", id="a step of nothing"),
        pytest.param("H 3 * * *", id="Jenkins"),
        pytest.param("0 \N{FULLWIDTH DIGIT THREE} * * *", id="a wide digit"),
        pytest.param("*\t* * * * *", id="a tab gets seconds past the CRD"),
        pytest.param("@reboot", id="an unknown macro"),
        pytest.param("", id="empty"),
    ],
)
def test_text_that_names_no_time_stalls(text):
    assert_stalls(schedule(text, status={"nextScheduleTime": LONG_AGO}), "spec.schedule")


@pytest.mark.parametrize(
    "zone", ["CEST", "UTC+2", "Europe", "Europe/Berlin/", "../UTC", "zone.tab", "__init__/x", ""]
)
def test_an_unknown_time_zone_stalls(zone):
    assert_stalls(schedule(zone=zone), f'spec.timeZone "{zone}"')


def test_any_five_fields_give_a_time_to_come_or_a_reason():
    rng, reasons = Random(0), set()
    terms = ["*"] * 12 + ["0", "2", "31", "L", "LW", "5L", "1#5", "*/7", "1-5", "1,2", "feb", "1-"]
    for _ in range(500):
        made = plan(schedule(" ".join(rng.choices(terms, k=5)), "America/Nuuk"), [], NOW)
        reasons.add(made.status.ready.reason)
        assert made.status.ready.reason == Reason.INVALID_SPEC or made.next_at > NOW
    assert reasons == {Reason.SCHEDULED, Reason.INVALID_SPEC}


def test_the_crd_accepts_just_the_fields_that_can_be_read():
    values = [
        *["0", "1", "07", "7", "8", "12", "13", "23", "24", "31", "32", "59", "60"],
        "jan",
        "DEC",
        "sun",
        "Sat",
        "*",
        "?",
        "L",
        "LW",
        "H",
        "",
    ]
    forms = ("{}", "1,{}", "{}-1", "1-{}", "{}/2", "{}#2", "{}L")
    for place, form, value in product(range(5), forms, values):
        fields = ["*"] * 5
        fields[place] = form.format(value)
        text = " ".join(fields)
        reason = plan(schedule(text), [], NOW).status.ready.reason
        if re.match(cron.PATTERN, text):
            assert reason == Reason.SCHEDULED, text
        elif not re.search("[?L].*[,/]|,[?]", text):  # read, though they mean nothing
            assert reason == Reason.INVALID_SPEC, text


def test_the_latest_snapshots_trouble_shows_on_the_schedule():
    found = conditions(Condition(Reason.SNAPSHOT_FAILED, "So."), (), 1, NOW)
    bad = snapshot_object("daily-20291201-0400", status={"phase": "Failed", "conditions": found})
    ready = plan(schedule(), [bad, *history("Ready")], NOW).status.ready
    assert ready.reason == Reason.LAST_SNAPSHOT_STALLED
    assert bad.metadata.name in ready.message
    assert plan(schedule(), [bad, *history("Ready", "Ready")], NOW).status.ready.status == "True"


def test_only_a_good_snapshot_pushes_out_a_good_one():
    for phases in product(["Ready", "Failed", "Lost", "Creating", "Deleting"], repeat=4):
        snapshots = history(*phases)
        pruned = to_prune(schedule(keep=2), snapshots)
        kept = [s for s in snapshots if s not in pruned and not s.deleting]
        good = [s for s in snapshots if s.status.phase == "Ready"]
        assert [s for s in kept if s.status.phase == "Ready"] == good[-2:], phases
        assert not {s.status.phase for s in pruned} & {"Creating", "Deleting"}, phases
        # A failed one stays only as the newest, to show what went wrong.
        assert kept[-1:] == [s for s in snapshots if not s.deleting][-1:], phases
        assert "Failed" not in {s.status.phase for s in kept[:-1]}, phases
        # A lost one may come back, so it goes only when a good one of its age would.
        for lost in (s for s in snapshots if s.status.phase == "Lost"):
            newer = [s for s in snapshots[snapshots.index(lost) :] if s in good]
            assert (lost in pruned) == (len(newer) >= 2), phases


def test_incomplete_images_push_out_only_each_other():
    images = [
        VirtualMachineImage(metadata=metadata(f"daily-2029120{day}-0300"), spec={}, status=status)
        for day, status in enumerate([{"phase": "Ready"}, *[{"phase": "Incomplete"}] * 3], 1)
    ]
    assert to_prune(schedule(keep=2), images) == [images[1]]
    assert plan(schedule(), images, NOW).status.last_snapshot == images[0].metadata.name


def test_a_snapshot_that_a_user_labelled_does_not_stay_the_newest_by_its_name():
    old = snapshot_object("upgrade", creation_timestamp=LONG_AGO, status={"phase": "Ready"})
    assert to_prune(schedule(keep=1), [old, *history("Ready")]) == [old]


def test_long_names_give_legal_and_distinct_names_and_labels():
    names = ["a" * 63, "a" * 64, "a" * 253, "a" * 252 + "b", "a." * 126 + "a", "ab-" * 84 + "a"]
    made = [plan(schedule(name=name), [], NOW).take["metadata"] for name in names]
    assert len({m["name"] for m in made}) == len(set(map(label, names))) == len(names)
    for name, meta in zip(names, made, strict=True):
        assert re.fullmatch(r"(\w+[-.])+20300102-0300", meta["name"])
        assert len(meta["name"]) <= 253
        assert meta["labels"] == {SCHEDULE_LABEL: label(name)}
        assert re.fullmatch(r"\w[-.\w]{0,61}\w", label(name))


@pytest.mark.parametrize(
    ("name", "taken"),
    [("daily-20291201-0300", "2029-12-01T03:00:00Z"), ("mine-20299999-0300", LONG_AGO)],
)
def test_the_last_success_has_the_time_in_its_name_if_that_is_one(name, taken):
    good = snapshot_object(name, creation_timestamp=LONG_AGO, status={"phase": "Ready"})
    assert plan(schedule(), [good], NOW).status.last_success_time == taken
