"""The means in Table 2 of Hu and Wang (2012)."""

PAPER_METHODS = ("tight", "loose", "fkhp", "nu_svc")

_TABLE = {
    "g_mean": {
        "arrhythmia": (68.0, 66.48, 71.97, 68.93),
        "breast_cancer": (96.78, 96.73, 96.86, 97.18),
        "biomed": (82.58, 82.83, 83.63, 86.52),
        "sonar": (70.97, 71.15, 77.49, 86.15),
        "pendigits": (99.7, 99.91, 100.0, 99.86),
        "waveform": (89.38, 87.88, 88.63, 91.7),
        "landsat": (91.8, 92.25, 87.77, 90.9),
        "spectf": (77.65, 76.54, 75.14, 75.8),
        "wine": (88.72, 92.15, 90.56, 90.81),
    },
    "train_seconds": {
        "arrhythmia": (5.5344, 5.3281, 3.0266, 6.3859),
        "breast_cancer": (24.5313, 33.8234, 17.2891, 228.8063),
        "biomed": (0.9187, 0.9063, 0.6, 1.1672),
        "sonar": (0.9672, 1.0672, 0.6719, 0.8984),
        "pendigits": (191.3906, 173.2594, 140.6906, 789.6771),
        "waveform": (2341.5859, 2500.6667, 1789.026, 12341.9297),
        "landsat": (1830.5469, 1818.8021, 1394.2083, 9041.9792),
        "spectf": (2.1359, 2.1828, 1.45, 1.9453),
        "wine": (0.7672, 0.7547, 0.5359, 0.925),
    },
    "test_seconds": {
        "arrhythmia": (2.5, 1.5375, 0.8359, 1.0938),
        "breast_cancer": (2.3359, 2.1953, 1.3609, 1.3531),
        "biomed": (0.2031, 0.2891, 0.1484, 0.1578),
        "sonar": (0.2188, 0.2172, 0.1625, 0.1187),
        "pendigits": (10.3063, 9.8125, 5.9906, 5.9531),
        "waveform": (44.8125, 45.401, 26.8229, 27.7813),
        "landsat": (40.5833, 41.7135, 25.1458, 24.276),
        "spectf": (0.3922, 0.3578, 0.2703, 0.2391),
        "wine": (0.2031, 0.2828, 0.1359, 0.1234),
    },
}


def published(dataset: str, method: str, metric: str) -> float | None:
    """Return the paper's figure, or None for a method that it lacks.

    >>> published("wine", "loose", "g_mean"), published("wine", "proportion_loose", "g_mean")
    (92.15, None)
    """
    return _TABLE[metric][dataset][PAPER_METHODS.index(method)] if method in PAPER_METHODS else None
