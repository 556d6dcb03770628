"""The names of the steps' columns, and their output as tables."""

import naive
import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from support import people

import eigenlens as el

IMAGES, LABELS = people(range(3), range(2))


def test_a_name_says_what_its_column_counts():
    step = el.LBPHistogram(
        8, [1, 2.5], "u2", grid=[(1, 1), (2, 3)], pattern="ternary", norm="count"
    )
    row = step.set_output(transform="pandas").transform(IMAGES).iloc[0]
    for radius, grid in (1, (1, 1)), (2.5, (2, 3)):
        for half, codes in zip(("upper", "lower"), el.ltp(IMAGES[0], 8, radius, "u2"), strict=True):
            counts = naive.cell_counts(codes, 59, grid).reshape(*grid, 59)
            for (y, x, number), count in np.ndenumerate(counts):
                cell = f"_grid2x3_row{y}_column{x}" * (radius > 1)
                assert row[f"radius{radius}_points8_ternary_u2_{half}{cell}_bin{number}"] == count


@pytest.mark.parametrize(
    "step",
    [
        el.LBPHistogram(grid=2, pyramid=True),
        el.LBPHistogram(grid=1, pyramid=True),
        el.LBPHistogram(mapping="ri", smoothing=[0, 1], pattern="variance"),
        el.FaceEmbedding(),
        el.LandmarkPatterns(),
        el.HarshLight(),
        el.HarshLight(use=False),
        el.PCA(2),
        el.KernelPCA(2),
        el.LDA(),
        el.TwoDPCA(2, flatten=True),
    ],
    ids=str,
)
def test_steps_that_give_rows_give_tables(step):
    steps = make_pipeline(el.Grey(), el.Resize(32), el.Equalize(), step)
    rows = clone(steps).fit_transform(IMAGES, LABELS)
    steps = clone(clone(steps).set_output(transform="pandas"))
    table = steps.fit_transform(IMAGES, LABELS)
    assert table.columns.is_unique and list(table) == list(steps.get_feature_names_out())
    assert np.array_equal(table, rows)
    assert steps[:-1].transform(IMAGES).shape == (6, 32, 32)


def test_the_global_setting_leaves_descriptors_alone():
    with config_context(transform_output="pandas"):
        assert isinstance(el.FaceEmbedding().transform(IMAGES), np.ndarray)
        assert el.recipe("lbph").fit(IMAGES, LABELS).score(IMAGES, LABELS) == 1


def test_a_step_without_parameters_takes_none():
    with pytest.raises(TypeError):
        el.FaceEmbedding(device="cuda")
