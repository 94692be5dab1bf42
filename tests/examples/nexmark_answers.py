"""What the Nexmark queries must give."""

# Rows and checksums for seed 1, on which a batch program in Python, Flink and the floor agree.
EXPECTED = {
    100_000: {
        "sum": (6170, "14d2bc675ae3be3e"),
        "q3": (423, "b4f336d08d46212e"),
        "q4": (5, "09c44e61055296c1"),
        "q5": (10, "fe819d1ace8500e9"),
        "q7": (24, "6ec4858c864515ab"),
        "q8": (954, "410415a1ccb7da43"),
        "q11": (2000, "6a2c906defe5382c"),
    },
    1_000_000: {
        "sum": (62333, "8cdd66fa11b1243b"),
        "q3": (5783, "52032cc4c967c63f"),
        "q4": (5, "954e0bc2e9d1143f"),
        "q5": (59, "cb03c33cab4a6953"),
        "q7": (170, "7cce7ba93f9441f5"),
        "q8": (8549, "b291258831e5e35e"),
        "q11": (28888, "52b38272af8533df"),
    },
}
QUERIES = list(EXPECTED[100_000])
