import sys
import warnings

from benchmarks import (  # noqa: F401
    classifiers,
    doors,
    families,
    family_estimators,
    files,
    panels,
    penalties,
    plans,
    regression,
)
from benchmarks.harness import CASES, rows

warnings.simplefilter("ignore")
print(
    "| Work | fitline, ms | Peer | Peer, ms | Ratio | Target | Note "
    "|\n|---|--:|---|--:|--:|--:|---|"
)
all_agree = True
for name in CASES:
    if len(sys.argv) == 1 or any(word in name for word in sys.argv[1:]):
        for row, agreed in rows(name):
            print(row, flush=True)
            all_agree &= agreed
sys.exit(not all_agree)
