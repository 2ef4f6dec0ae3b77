import sys
import warnings
from pathlib import Path

from threadpoolctl import threadpool_info

from benchmarks import (  # noqa: F401
    classifiers,
    classify_tables,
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
for pool in threadpool_info():
    if pool["user_api"] == "blas":
        library = Path(pool["filepath"]).parent.name
        print(f"{library}: {pool['internal_api']}, {pool.get('architecture')} kernels")
sys.exit(not all_agree)
