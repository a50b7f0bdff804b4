import numpy as np
import pytest
import torch
from sklearn import decomposition, preprocessing

from botsieve.errors import ModelError, SettingsError
from botsieve_plugins.reducers.autoencoder import Autoencoder
from botsieve_plugins.reducers.cleaning import Fill, Log, MinMax, ZScore
from botsieve_plugins.reducers.pca import PCA, KernelPCA
from botsieve_plugins.reducers.selection import DropMissing, VariancePearson

NAN, INF = np.nan, np.inf


def rows(seed, count=300):
    spreads = [9, 5, 3, 1, 0.1, 0]
    return (np.random.default_rng(seed).normal(size=(count, 6)) * spreads + 7).astype(np.float32)


def test_gaps_get_the_training_mean_and_infinities_minus_one():
    X = np.array([[1, 1, NAN], [5, 1, NAN], [INF, 0, NAN], [NAN, 1, NAN]], np.float32)
    new = np.array([[NAN, NAN, NAN], [-INF, 9, 9]], np.float32)
    assert Fill().fit(X).transform(new).tolist() == [[3, 0.75, 0], [-1, 9, 9]]
    assert Fill(flags_by_mode=True).fit(X).transform(new)[0].tolist() == [3, 1, 0]


def test_logarithms_keep_signs_and_gaps():
    found = Log().transform(np.array([[np.e - 1, 1 - np.e, 0, NAN]]))
    assert found[0] == pytest.approx([1, -1, 0, NAN], nan_ok=True)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (MinMax(), preprocessing.MinMaxScaler()),
        (ZScore(), preprocessing.StandardScaler()),
        (PCA(2), decomposition.PCA(2)),
        (PCA(0.9), decomposition.PCA(0.9)),
        (KernelPCA(3, 0.01), decomposition.KernelPCA(3, kernel="rbf", gamma=0.01, random_state=0)),
    ],
)
def test_reducers_give_what_scikit_learn_gives(ours, theirs):
    expected = theirs.fit(rows(0)).transform(rows(1))
    found = ours.fit(rows(0), np.zeros(300)).transform(rows(1))
    assert found == pytest.approx(expected, abs=1e-3)


def test_columns_go_when_over_sixty_percent_is_missing():
    X = np.where(np.arange(10)[:, None] < [0, 6, 7, 10], NAN, 1)
    assert DropMissing().fit(X).get_feature_names_out("abcd") == ["a", "b"]
    with pytest.raises(ModelError, match="raise its share"):
        DropMissing().fit(X[:, 2:])


def test_selection_drops_flat_idle_and_repeated_columns_however_classes_are_numbered():
    y = np.repeat([0, 1, 2], [500, 30, 500])
    noise = np.random.default_rng(0).normal(size=(4, len(y)))
    middle, last = (y == 1) + 0.1 * noise[0], (y == 2) + 0.1 * noise[1]
    X = np.column_stack([np.ones(len(y)), noise[2], middle, last + 0.1 * noise[3], -last])
    for codes in y, np.array([0, 2, 1])[y]:
        assert VariancePearson().fit(X, codes).kept_.tolist() == [2, 4]


def test_relevance_is_pearsons_correlation():
    y = np.arange(300) % 2
    X = rows(0)[:, :5] + y[:, None]
    expected = np.abs(np.corrcoef(X.T, y)[-1, :-1])
    assert VariancePearson().fit(X, y).feature_importances_ == pytest.approx(expected, abs=1e-5)


def curve(seed, count=1000):
    """Rows along a curve, with one constant column. No straight line comes close to them."""
    place = np.random.default_rng(seed).random((count, 1))
    X = np.hstack([np.sin(place * np.arange(1, 8) * 2), np.ones((count, 1))])
    return X.astype(np.float32), np.zeros(count)


class Kept(Autoencoder):
    def _network(self, features):
        self.network = super()._network(features)
        return self.network

    def _train(self, X):
        self.best = super()._train(X)
        return self.best


def test_the_code_is_torchs_and_holds_what_as_many_components_cannot():
    X, y = curve(0)
    fitted = Kept(code_units=2, epochs=120, patience=120, batch_size=64).fit(X, y)
    scaled = MinMax().fit(X).transform(X)
    codes, network = fitted.transform(X), fitted.network.cpu()
    network.load_state_dict({name: torch.tensor(value) for name, value in fitted.best.items()})
    with torch.no_grad():
        assert codes == pytest.approx(network[:4](torch.tensor(scaled)).numpy(), abs=1e-5)
        decoded = network[4:](torch.tensor(codes)).sigmoid().numpy()
    linear = decomposition.PCA(2).fit(scaled)
    linear_error = np.mean((linear.inverse_transform(linear.transform(scaled)) - scaled) ** 2)
    assert np.mean((decoded - scaled) ** 2) < 0.7 * linear_error
    assert fitted.feature_importances_.sum() == pytest.approx(1)
    assert fitted.feature_importances_[-1] == 0


def test_training_stops_when_it_makes_no_progress_and_leaves_torch_as_it_was():
    before = torch.get_num_threads(), torch.get_rng_state().tolist()
    fitted = Autoencoder(patience=3, optimiser="sgd", learning_rate=1e-9).fit(*curve(0))
    assert len(fitted.loss_curve_) == 4
    assert fitted.transform(curve(1)[0]).shape == (1000, 11)
    assert (torch.get_num_threads(), torch.get_rng_state().tolist()) == before


def test_a_device_that_is_not_there_is_named():
    with pytest.raises(SettingsError, match="cannot use device 'cuda:99'"):
        Autoencoder(device="cuda:99").fit(*curve(0))
