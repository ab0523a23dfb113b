import pytest

import torchentropy as te
from tests.diagnosis.rig import RATE, labelled_folders
from torchentropy.common.option_names import option


def test_a_table_is_refused_with_all_that_the_model_needs(tmp_path):
    folder = labelled_folders(tmp_path)
    model = te.train(folder, preset="mhde")
    table = te.compute_features(folder, "mhde", window=1024, resample=RATE / 2, band=2000)
    with pytest.raises(ValueError, match="not the model's") as refusal:
        te.diagnose(model, table)
    for name, value in (("window", 2048), ("band", 0), ("resample", RATE)):
        assert option(name, value) in str(refusal.value)
