"""Times fitline beside its peers. Run `python -m benchmarks [words in a case name]`."""

import os

# Some machines pin OpenBLAS to older kernels, which would slow the peers. NumPy is not yet loaded.
for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_name, None)
