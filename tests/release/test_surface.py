from pathlib import Path

from tests.support.surface import surface


def test_the_public_surface_is_exactly_what_is_promised():
    promised = set(Path(__file__).with_name("surface.txt").read_text().splitlines())
    present = set(surface())
    assert not promised - present, "programs rely on these"
    assert not present - promised, "add these to surface.txt, if they are to be kept for ever"
