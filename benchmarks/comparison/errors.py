"""The two ways in which a row ends without figures."""


class Absent(Exception):
    """A peer or a device is missing, so the row is not measured."""


class Failure(Exception):
    """A side broke, or the sides computed different things."""
