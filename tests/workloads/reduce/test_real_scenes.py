"""The measurements of `measure`, on about 500 labelled pixels of each scene."""

import pytest

from tests.workloads.reduce import measure

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=[("salinas-a", 11), ("indian-pines", 20)], ids=lambda param: param[0])
def scene(request, tmp_path_factory):
    name, every = request.param
    real_data = request.getfixturevalue("real_data") if name == "salinas-a" else None
    return measure.Scene(name, real_data, tmp_path_factory.mktemp("scene"), every)


@pytest.mark.parametrize(
    "measure_angle", [measure.measure_pca_angle, measure.measure_lle_angle, measure.measure_eigenmaps_angle]
)
def test_subspace_matches_scikit_learn(scene, measure_angle):
    assert measure_angle(scene) < 1e-6


@pytest.mark.parametrize("metric", ["euclidean", "sam"])
def test_all_pixels_as_landmarks_matches_scikit_learn_isomap(scene, metric):
    assert measure.measure_isomap_error(scene, metric) < 1e-9


@pytest.mark.parametrize("method", ["pca", "nlm", "isomap", "lle", "eigenmaps"])
def test_spectral_angle_is_invariant_to_pixel_brightness(scene, method):
    angle, change = measure.measure_brightness_sensitivity(scene, method)
    assert angle < 1e-6
    assert change == 0


@pytest.mark.parametrize("method", ["isomap", "lle", "eigenmaps"])
def test_disconnected_graph_embeds_every_pixel(scene, method):
    component_count, missing_count = measure.measure_disconnected_graph(scene, method)
    assert component_count > 1
    assert missing_count == 0
