"""The part of a list that lies before or after some time."""

from msgspec import Struct


class Period(Struct, frozen=True):
    """Both bounds are exclusive timestamps. As in Fatcat, `before` overrides `since`."""

    since: str | None = None
    before: str | None = None

    def clause(self, time: str, key: str) -> str:
        """SQL to follow a WHERE: a page of `:limit` rows that leads away from `:bound`.

        `key` orders the rows as the column `time` does, but without ties.
        """
        if self.before:
            return f"AND {time} < :bound ORDER BY {key} DESC LIMIT :limit"
        if self.since:
            return f"AND {time} > :bound ORDER BY {key} LIMIT :limit"
        return f"ORDER BY {key} DESC LIMIT :limit"

    @property
    def bound(self) -> str | None:
        return self.before or self.since


ALWAYS = Period()
