"""Counts the cases in meson's testlog.json, and says why any were skipped."""

import json
import re
import sys
from collections import Counter

CASE = re.compile(r"^(not )?ok\b(.*)$", re.MULTILINE)
SKIP = re.compile(r"(?:#\s*skip\S*|^skipped:) *(.*)", re.IGNORECASE | re.MULTILINE)
GOOD_RESULTS = {"OK", "SKIP", "EXPECTEDFAIL"}


def count_program(result: str, output: str, reasons: Counter[str]) -> Counter[str]:
    """A program that prints no TAP is one case, and so is a crash that no case reported."""
    counts: Counter[str] = Counter()
    for failed, description in CASE.findall(output):
        if skip := SKIP.search(description):
            counts["skipped"] += 1
            reasons[skip[1]] += 1
        else:
            counts["failed" if failed else "passed"] += 1
    if result not in GOOD_RESULTS:
        counts["failed"] = max(counts["failed"], 1)
    elif not counts and result == "SKIP":
        counts["skipped"] = 1
        reasons[skip[1] if (skip := SKIP.search(output)) else output.strip()] += 1
    elif not counts:
        counts["passed"] = 1
    return counts


def main(log_path: str) -> int:
    total: Counter[str] = Counter()
    reasons: Counter[str] = Counter()
    with open(log_path, encoding="utf-8") as log:
        for line in log:
            program = json.loads(line)
            total += count_program(program["result"], program.get("stdout") or "", reasons)
    for reason, count in reasons.most_common():
        print(f"skipped {count}: {reason or 'no reason given'}")
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
    return 1 if total["failed"] or not total else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
