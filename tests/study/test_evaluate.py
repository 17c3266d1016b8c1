import copy
import dataclasses
import tracemalloc

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.special import logsumexp

from misspec import InputError, MisspecWarning, data, nn, plot, robustness
from misspec.study import evaluate


@pytest.fixture(scope="module")
def everything(classifier, blank):
    return evaluate(classifier, attack=True, epsilons=[0.5, 0, 0.05], corruptions=True, ood=blank, rng=0)


def test_scores_and_diversity_agree_with_networks_drawn_one_by_one(classifier):
    test, count = classifier.dataset().test, 2000
    with torch.no_grad():
        networks = (classifier.model.draw(rng=seed) for seed in range(count))
        logs = np.array([network(classifier.inputs(test.inputs)).log_softmax(1).numpy() for network in networks])
    of_label = logs[:, np.arange(len(test)), test.targets]
    ln_e = logsumexp(of_label, axis=0).mean() - np.log(count)
    result = evaluate(classifier, samples=count, rng=0)
    # A few examples with rare errors make up the variance, so even these draws leave it a Monte Carlo error of 10%.
    assert result.scores["nll"] == pytest.approx(-ln_e, rel=0.25)
    assert result.scores["variance"] == pytest.approx(np.exp(logs).var(axis=0).max(axis=1).mean(), rel=0.25)
    gap = result.diversity["jensen_gap"]
    assert gap["gap"] == pytest.approx(ln_e - of_label.mean(), rel=0.25)
    assert 0 < gap["lower"] < gap["gap"] < gap["upper"]
    assert sum(result.diversity["variance_histogram"]["counts"]) == result.n_examples == 60


def test_each_network_of_the_disagreement_is_drawn_once_for_all_examples(classifier):
    # On copies of one image, two fixed networks agree always or never.
    dataset = classifier.dataset()
    copies = dataclasses.replace(dataset.test, inputs=np.full((2500, 8, 8), 60, np.uint8), targets=np.zeros(2500, int))
    recipe = {"source": "copies"}
    result = evaluate(classifier, dataclasses.replace(dataset, test=copies, recipe=recipe), samples=2, rng=0)
    assert set(np.ravel(result.diversity["disagreement"])) == {0, 1}


def test_weights_add_up_to_the_models_kl(everything, classifier):
    weights = everything.weights
    assert weights["count"] == 65 * 12 + 13 * 3
    assert weights["kl"] == pytest.approx(classifier.model.kl().item(), rel=1e-5)
    assert {sum(histogram["counts"]) for histogram in weights["histograms"].values()} == {weights["count"]}


def test_weights_put_back_on_the_prior_count_as_collapsed(classifier):
    run = dataclasses.replace(classifier, model=copy.deepcopy(classifier.model))
    with torch.no_grad():
        for tensor in (*run.model.posteriors[1].means(run.model.network), *run.model.posteriors[1].parameters()):
            tensor.zero_()
    assert evaluate(run, rng=0).weights["collapsed"] == pytest.approx(13 * 3 / (65 * 12 + 13 * 3))


def test_a_growing_attack_takes_the_accuracy_from_clean_to_nothing(everything):
    assert everything.attack["epsilons"] == [0, 0.05, 0.5]
    assert everything.attack["accuracy"][0] > 0.95
    assert everything.attack["accuracy"][2] == 0


def test_all_75_sets_are_scored_and_blur_that_wipes_the_stripes_is_noticed(everything):
    rows = {(row["corruption"], row["severity"]): row for row in everything.corruptions}
    assert list(rows) == [(name, severity) for name in robustness.CORRUPTIONS for severity in range(1, 6)]
    assert rows["defocus_blur", 5]["accuracy"] < 0.6 < 0.9 < rows["jpeg_compression", 1]["accuracy"]
    assert rows["defocus_blur", 5]["entropy_auroc"] > 0.9


def test_unfamiliar_data_change_only_their_own_figures(everything, classifier, stripes):
    other = evaluate(classifier, ood=[stripes], rng=0)
    assert everything.ood[0]["entropy_auroc"] > 0.9
    assert other.ood[0]["entropy_auroc"] == pytest.approx(0.5, abs=0.1)
    assert (other.scores, other.diversity) == (everything.scores, everything.diversity)


def test_a_few_examples_are_drawn_from_every_class(classifier):
    # This network answers 0 to everything, and so do the first 20 labels of the sorted test split.
    run = dataclasses.replace(classifier, model=copy.deepcopy(classifier.model))
    run.model.posteriors[1].means(run.model.network)[1].data[0] = 1e4
    result = evaluate(run, attack=True, epsilons=[0], examples=20, rng=0)
    assert result.attack["n_examples"] == 20
    assert result.attack["accuracy"][0] < 0.7
    assert 1000 < result.scores["nll"] < np.inf


def test_memory_does_not_grow_with_draws_times_examples(classifier):
    dataset = classifier.dataset()
    many = data.Split(np.tile(dataset.test.inputs, (100, 1, 1)), np.tile(dataset.test.targets, 100), np.arange(6000))
    dataset = dataclasses.replace(dataset, test=many, recipe={"source": "copies"})
    tracemalloc.start()
    evaluate(classifier, dataset, samples=200, rng=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * 6000 * 3 * 8 / 5


def test_a_regression_is_scored_in_its_own_units(table, tmp_path, cli):
    recipe = nn.Recipe(hidden=(), kl_weight=1, epochs=25, learning_rate=0.05, test_samples=10)
    nn.train(data.load(table, target="y"), tmp_path / "run", recipe)
    (tmp_path / "far.csv").write_text("x\n30\n-40\n50\n")
    found = cli("evaluate", tmp_path / "run", "--ood", tmp_path / "far.csv", "--json", "--report", tmp_path / "r.html")
    assert found.json["scores"]["nll"] == pytest.approx(stats.norm(0, 5).entropy(), abs=0.15)
    assert found.json["ood"][0]["epistemic_auroc"] == 1
    assert "RMSE" in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "does not hold images" in cli("evaluate", tmp_path / "run", "--attack").err
    assert "no labelled test examples" in cli("evaluate", tmp_path / "run", tmp_path / "far.csv").err
    with pytest.warns(MisspecWarning, match="was trained on part of line"):
        evaluate(tmp_path / "run", table)


def test_the_command_gives_the_librarys_figures_and_a_report(everything, classifier, blank, cli, tmp_path):
    options = ["--attack", "--epsilons", "0,0.05,0.5", "--corruptions", "--ood", blank, "--report", tmp_path / "r.html"]
    printed = cli("evaluate", classifier.folder, *options, "--json").json
    for key in ("scores", "attack", "corruptions", "ood", "weights"):
        assert printed[key] == getattr(everything, key)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert page.count("<img") == 5
    assert "&lt;b&gt;run" in page
    assert "<b>run" not in page
    assert f"accuracy of {everything.scores['accuracy']:.2%}" in cli("evaluate", classifier.folder).out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--attack", "--epsilons", "8"], "divide it by 255"),
        (["--attack", "--epsilons", "0,much"], "epsilons.1"),
        (["--epsilons", "0.1"], "belong to an attack"),
        (["--attack", "--method", "cw"], "'pgd' or 'fgsm'"),
        (["--samples", "0"], "samples"),
        (["--ood", "absent.npz"], "absent.npz"),
    ],
)
def test_bad_options_are_named(classifier, cli, options, message):
    outcome = cli("evaluate", classifier.folder, *options)
    assert outcome.code == 2
    assert message in outcome.err


def test_plots_average_the_seeds_and_say_what_is_missing(everything):
    other = dataclasses.replace(everything, attack=everything.attack | {"accuracy": [0.0, 0.0, 0.5]})
    axes = plot.networks.attacks({"$a$": [everything, other], "b": other}).axes[0]
    expected = 50 * (np.array(everything.attack["accuracy"]) + other.attack["accuracy"])
    np.testing.assert_allclose(axes.lines[0].get_ydata(), expected)
    assert axes.lines[0].get_label() == r"\$a\$"
    with pytest.raises(InputError, match="attack=True"):
        plot.networks.attacks(dataclasses.replace(everything, attack=None))
    with pytest.raises(InputError, match="Give an Evaluation"):
        plot.networks.variance([everything])
