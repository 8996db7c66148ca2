import pytest

from filemend import Location
from filemend._rules.file_times import has_kept_its_time, is_same_time

SECOND, HOUR = 1_000_000, 3_600_000_000
WHOLE = 1_577_872_801 * SECOND
KNOWN = WHOLE + 563_117


@pytest.mark.parametrize("hours", [0, 1, -1, 5.5, -12, 14])
@pytest.mark.parametrize(
    "rest", [563_117, 563_118, 563_000, 564_000, 560_000, 570_000, 0, SECOND, -SECOND]
)
def test_a_time_that_is_rounded_or_in_another_zone_is_the_same(rest, hours):
    assert is_same_time(KNOWN, WHOLE + rest + int(hours * HOUR))


@pytest.mark.parametrize(
    "found",
    [
        *(KNOWN + shift for shift in (-1, 2, SECOND, HOUR // 2, HOUR + 5, 24 * HOUR)),
        *(WHOLE + rest for rest in (565_000, 580_000, 900_001, 2 * SECOND, 3 * SECOND)),
        None,
    ],
)
def test_any_other_time_is_another(found):
    assert not is_same_time(KNOWN, found)


@pytest.mark.parametrize("later", ["2020-01-01T10:00:02Z", "2020-01-01T11:00:01Z"])
def test_only_a_file_may_have_its_time_rounded_or_shifted_and_never_an_object(later):
    file, stored = (
        Location(path=path, modified="2020-01-01T10:00:01Z") for path in ("/a/b", "s3://a/b")
    )
    assert has_kept_its_time(file, later)
    assert not has_kept_its_time(stored, later)
    assert has_kept_its_time(stored, "2020-01-01T10:00:01.250000Z")
