"""Seeded input for the windowed sums, and the command that gives the right answer for it."""
import csv
import io
import random
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path

REFERENCE_SCRIPT = Path(__file__).with_name("windowed_sum_reference.py")
REFERENCE = [sys.executable, "-X", "utf8", str(REFERENCE_SCRIPT)]
COLUMNS = ["--key", "sensor", "--time", "time", "--value", "reading"]
HOURLY = ["--window", "1h", "--lateness", "30m"]
UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
MARCH_2024_MS = 1_709_251_200_000
AWKWARD_KEYS = ["", "NA", "007", "7", "a,b", 'a "b"', "a\nb", "a;b", "Z", "z", "é", "\uff5e", "🌊"]


def spell_time(rng: random.Random, ms: int) -> str:
    zone = timezone(timedelta(minutes=rng.choice([0, 0, 330, -480])))
    moment = (UNIX_EPOCH + timedelta(milliseconds=ms)).astimezone(zone)
    precision = rng.choice(["minutes", "seconds", "milliseconds", "microseconds"])
    iso = moment.isoformat(rng.choice("T "), precision).replace("+00:00", rng.choice(["Z", ""]))
    epoch = str(ms if abs(ms) >= 10**11 else ms // 1000)
    return rng.choices([iso, epoch, "", "NA"], [80, 16, 2, 2])[0]


def spell_value(rng: random.Random) -> str:
    """Magnitudes differ so much that a sum in any other order would show."""
    number = rng.uniform(-1, 1) * 10 ** rng.randint(-7, 18)
    spellings = [repr(number), str(rng.randint(-9, 9)), "-0.0", "", "NA"]
    return rng.choices(spellings, [9, 4, 1, 1, 1])[0]


def stream(seed: int, rows: int, start_ms: int = MARCH_2024_MS, separator: str = ",") -> bytes:
    """About a row a minute, out of order, with stragglers, gaps and one hot key."""
    rng = random.Random(seed)
    text = io.StringIO()
    out = csv.writer(text, delimiter=separator, lineterminator="\n")
    out.writerow(["sensor", "time", "reading", "note"])
    now = start_ms
    for _ in range(rows):
        now += rng.randrange(20_000_000 if rng.random() < 0.01 else 120_000)
        delay = rng.randrange(10_000_000 if rng.random() < 0.1 else 1_200_000)
        key = "hot" if rng.random() < 0.5 else rng.choice(AWKWARD_KEYS)
        out.writerow([key, spell_time(rng, now - delay), spell_value(rng), "ok"])
    return text.getvalue().encode()
