"""The names of the quality measures, apart from their code, so that a reader loads quickly."""

from typing import TypedDict


class Quality(TypedDict):
    """The quality measures of one clip."""

    peak: float
    dc: float
    clipped: float
    """The share of samples within 1% of the highest or lowest."""
    speech_db: float
    """The level of the loud frames (the 90th percentile), in dBFS."""
    noise_db: float
    """The level of the quiet frames (the 5th percentile)."""
    end_db: float
    """The level of the last frame."""
    source_s: float
    active_s: float
    lead_s: float
    tail_s: float
    bandwidth_hz: float


MEASURES = (*Quality.__annotations__, "source_rate", "snr_db")
"""Those that a condition can name."""
