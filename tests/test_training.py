import pytest

import botsieve
import toys
from botsieve.errors import ModelError, SettingsError
from botsieve.modelfile import load_model
from logs import as_tsv, records
from simulate import BEACON_HOST, CONTROLLER, DEAD_CONTROLLER, ORPHAN_HOST, simulate

REGISTRY = botsieve.Registry([toys])
FAMILIES = {CONTROLLER: "Beaconer", DEAD_CONTROLLER: "Orphan"}
CAPTURES = (
    "name\trole\tpath\tlocal_nets\n"
    "one\ttrain\tlogs/one.log\t192.0.2.0/30 192.0.2.8/30\n"
    "two\tcheck\tlogs/two.log\t\n"
)
HOSTS = f"capture\thost\ttruth\none\t{BEACON_HOST}\tinfected\none\t10.0.0.11\tclean\n"


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    rows, _ = records(simulate(seed=2))
    for row in rows:
        row["label"] = FAMILIES.get(
            row["id.resp_h"], "Background" if row["proto"] == "udp" else "Benign"
        )
    path = tmp_path_factory.mktemp("labelled") / "conn.log.labeled"
    path.write_text(as_tsv(rows))
    return path


def test_a_model_trained_on_a_column_finds_and_names_the_bots_in_another_log(
    labelled, office, run, tmp_path
):
    model = tmp_path / "my.model"
    output = run("train", labelled, "--recipe", "xgboost", "--label", "label", "-o", model).stdout
    assert "benign, beaconer, orphan" in output
    result = botsieve.score(office, models=model, verdicts=True)
    assert {alert["host"] for alert in result.alerts} == {BEACON_HOST, ORPHAN_HOST}
    named = {(v["dst_ip"], v["family"]) for v in result.verdicts.to_pylist() if v["flagged"]}
    assert named == {(peer, family.lower()) for peer, family in FAMILIES.items()}
    assert {(alert["peers"][0]["ip"], alert["family"]) for alert in result.alerts} == named


def test_training_twice_or_from_a_dataframe_gives_the_same_model(labelled, tmp_path):
    for name, data in {
        "a": labelled,
        "b": labelled,
        "c": botsieve.read_flows(labelled).to_pandas(),
    }.items():
        botsieve.train(data, recipe="xgboost", label="label", output=tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    a, c = (botsieve.score(labelled, models=tmp_path / n, verdicts=True).verdicts for n in "ac")
    assert a == c


@pytest.fixture
def listed(write, office, tmp_path):
    def listed(captures=CAPTURES, hosts=HOSTS, path="logs"):
        write(office.read_text(), "logs/one.log")
        write("never opened", "logs/two.log")
        write(captures, "captures.tsv")
        write(hosts, "hosts.tsv")
        return botsieve.train(tmp_path / path, recipe="xgboost", output=tmp_path / "out.model")

    return listed


def test_lists_label_flows_by_their_originating_host_and_keep_check_captures_out(
    listed, office, tmp_path
):
    rows, _ = records(office.read_text())
    own = sum(row["id.orig_h"] == BEACON_HOST for row in rows)
    expected = {"name": "one", "family": "", "rows": {"benign": len(rows) - own, "malicious": own}}
    assert listed()["captures"] == listed(path="captures.tsv")["captures"] == [expected]
    with pytest.raises(SettingsError, match="never fitted on"):
        listed(path="logs/two.log")
    one, two = sorted((tmp_path / "logs").iterdir())
    with pytest.raises(SettingsError, match="two has the role 'check'"):
        botsieve.train(one, recipe="xgboost", clean=two, output=tmp_path / "out.model")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\t", ","),
        lambda text: text.replace("\t", "; ").replace("\n", "\r\n"),
        lambda text: "\ufeffOur lab\n\n" + text.replace("\n", "\n\t\t\n"),
        lambda text: text.upper().replace("LOGS/ONE.LOG", "logs/one.log").replace("_", " "),
        lambda text: "".join('"' + line.replace("\t", '","') + '"\n' for line in text.splitlines()),
    ],
)
def test_lists_may_be_saved_as_people_save_them(listed, save):
    assert listed(save(CAPTURES), save(HOSTS))["figures"] == listed()["figures"]


@pytest.mark.parametrize(
    ("hosts", "message"),
    [
        (HOSTS.replace("infected", "infeced"), r"hosts.tsv:2: .*did you mean 'infected'"),
        (HOSTS.replace("10.0.0.11", "10.0.0"), "hosts.tsv:3: .*not an IP address"),
        (HOSTS.replace("10.0.0.11", BEACON_HOST), "both clean and infected"),
        (HOSTS.replace("truth", "state"), "column 'truth'"),
    ],
)
def test_a_wrong_list_names_its_line(listed, hosts, message):
    with pytest.raises(SettingsError, match=message):
        listed(hosts=hosts)


def test_missing_labels_are_explained_and_no_model_is_left(office, labelled, run, tmp_path):
    options = "--recipe", "xgboost", "-o", tmp_path / "out.model"
    assert "--label COLUMN" in run("train", office, *options, status=1).stderr
    assert (
        "no 'label' column" in run("train", office, "--label", "label", *options, status=1).stderr
    )
    assert "--benign" in run("train", labelled, "--label", "service", *options, status=1).stderr
    assert not list(tmp_path.iterdir())


def fit(write, labelled, detector, options=""):
    recipe = write(
        'features = ["behaviour"]\nsteps = [{sampler = "doubler"}, {reducer = "impute"}]\n'
        f'detectors = [{{name = "{detector}", options = {{{options}}}}}]\n'
        "training = {calibrate = false}",
        "recipe.toml",
    )
    model = recipe.with_suffix(".model")
    about = botsieve.train(labelled, recipe=recipe, label="label", output=model, registry=REGISTRY)
    return model, about["figures"]


@pytest.mark.parametrize("kind", ["forest", "pipeline", "bayes"])
def test_steps_run_in_order_and_scikit_learn_estimators_are_saved(write, labelled, office, kind):
    model, figures = fit(write, labelled, "wrapped", f'kind = "{kind}"')
    rows = figures["benign_flows"] + figures["malicious_flows"]
    assert load_model(model, REGISTRY).detectors[0].component.rows_ == 2 * rows
    result = botsieve.score(office, models=model, registry=REGISTRY, verdicts=True)
    assert len(result.verdicts) == result.summary.flows
    assert BEACON_HOST in [alert["host"] for alert in result.alerts]


def test_a_model_that_would_not_survive_saving_is_refused(write, labelled):
    with pytest.raises(ModelError, match=r"KNeighborsClassifier cannot be stored.*get_state"):
        fit(write, labelled, "wrapped", 'kind = "neighbours"')
    with pytest.raises(ModelError, match="predicts differently"):
        fit(write, labelled, "forgetful")


def test_a_log_of_several_sensors_trains_as_their_own_logs_do(labelled, write, tmp_path):
    header, *lines = labelled.read_text().splitlines()
    both = [f"{line}\t{name}\n" for line in lines[:3000] for name in ("hq", "lab")]
    merged = write("".join([f"{header}\tsensor\n", *both]), "merged.log")
    apart = [write("\n".join([header, *lines[:3000], ""]), f"{n}.log") for n in ("hq", "lab")]
    scores, model = [], tmp_path / "my.model"
    for data in (apart, merged):
        about = botsieve.train(data, recipe="xgboost", label="label", output=model)
        scores.append(botsieve.score(labelled, models=model, verdicts=True).verdicts["score"])
    assert [one["name"] for one in about["captures"]] == ["merged.log/hq", "merged.log/lab"]
    assert scores[0] == scores[1]


def test_a_list_of_captures_can_name_the_family(write, office):
    recipe = write(
        'features = ["flow"]\ndetectors = ["xgboost"]\ntraining.families = true', "r.toml"
    )
    write(office.read_text(), "logs/one.log")
    write(HOSTS, "hosts.tsv")
    captures = write("name,path,family\none,logs/one.log,Neris", "captures.csv")
    about = botsieve.train(captures, recipe=recipe, output=recipe.with_suffix(".model"))
    assert list(about["captures"][0]["rows"]) == ["benign", "neris"]
