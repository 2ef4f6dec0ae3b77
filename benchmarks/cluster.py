"""Bytes and time of a fit on a local Dask cluster: `python -m benchmarks.cluster`."""

import pickle
import time

from distributed import Client, LocalCluster

import fitline
from benchmarks.files import large_csv

if __name__ == "__main__":
    print("| Rows | Workers | Seconds | Bytes in a summary |\n|--:|--:|--:|--:|")
    for workers in (1, 2):
        options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster):
            for rows in (1_000_000, 3_000_000):
                path, formula = large_csv(rows, 20)
                for _ in range(2):  # the first fit makes the workers import fitline
                    start = time.perf_counter()
                    summary = fitline.fit(formula, fitline.on_cluster(path))._fit.summary
                seconds, size = time.perf_counter() - start, len(pickle.dumps(summary))
                print(f"| {rows:,} | {workers} | {seconds:.1f} | {size:,} |", flush=True)
