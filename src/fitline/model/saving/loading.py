"""Open a saved model."""

from typing import Any

import numpy as np

from fitline.errors import ModelFileError
from fitline.model.classification.classifier import Classifier
from fitline.model.groups.groups import Groups
from fitline.model.linear import Model
from fitline.model.saving.archive import damaged, read_archive
from fitline.tables.write.atomic import PathLike

_KINDS: dict[str, Any] = {kind._KIND: kind for kind in (Model, Classifier, Groups)}


def load(path: PathLike) -> Model | Groups | Classifier:
    """The model that `save` wrote to a file. The file is data: nothing in it is run.

    >>> fitline.fit("y ~ x", {"x": [1, 2, 3], "y": [3, 5, 7]}).save("line.json")
    >>> load("line.json").equation
    'y = 1 + 2*x'
    """
    try:
        record = read_archive(path)
        with np.errstate(all="ignore"):
            model = _KINDS[record["kind"]]._from_record(record)
            str(model)  # uses every part, so that a file which opens also works
    except (ModelFileError, MemoryError):
        raise
    except Exception as error:  # the checksum was right, so some other program wrote the file
        raise damaged(path, "its parts do not fit together") from error
    return model
