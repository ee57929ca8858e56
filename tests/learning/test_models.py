import numpy as np
import pytest
import torch
from scipy import stats

from ransim_fast import History, InputError, Simulator, cost
from ranwm.learning import distributions
from ranwm.ran.specialists.base import Shape
from ranwm.ran.specialists.data.dataset import load_dataset
from ranwm.ran.specialists.families import new_model
from ranwm.ran.specialists.heads import by_cell
from ranwm.ran.specialists.latent import sigreg
from ranwm.ran.specialists.training import TRAININGS


def setting(scenario, family, per_cell=False):
    """A model with random weights, since a fresh one ignores θ and the other cells."""
    simulator = Simulator(scenario, [0, 1])
    rng = np.random.default_rng(0)
    simulator.run(simulator.rule.from_unit(rng.random((2, 9, 7))))
    model = new_model(Shape(family, 2, 32, scenario.horizon_s, per_cell), scenario, simulator.rule)
    model.scales.fit_cells([by_cell(scenario.layout, torch.tensor(simulator.history.observations))])
    torch.manual_seed(0)
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    plans = simulator.rule.from_unit(rng.random((2, 4, 2, scenario.cells if per_cell else 1, 7)))
    return model, simulator.history, plans


@pytest.mark.parametrize(
    ("family", "per_cell"), [("obs", False), ("causal", False), ("causal", True)]
)
def test_permuting_cells_permutes_the_forecast(nominal, family, per_cell):
    model, history, plans = setting(nominal, family, per_cell)
    order = [2, 0, 1]
    cells, cloud = nominal.layout.split(history.observations)
    moved = History(
        np.concatenate([cells[:, :, order].reshape(2, 4, -1), cloud], -1), history.theta
    )
    before = model.forecast(model.encode(nominal, history), plans)
    after = model.forecast(
        model.encode(nominal, moved), plans[..., order, :] if per_cell else plans
    )
    for field in nominal.layout.targets:
        expected = before.mean(field.name)
        expected = expected if field.name.startswith("cloud.") else expected[..., order]
        np.testing.assert_allclose(after.mean(field.name), expected, rtol=1e-3, atol=1e-5)
    assert not np.allclose(after.mean("xr.late"), before.mean("xr.late"), rtol=1e-2)
    assert not np.allclose(
        before.mean("xr.late")[:, :, 0], before.mean("xr.late")[:, :, 1], rtol=1e-3
    )


@pytest.mark.parametrize("delay_s", [0, 2.5, 3])
def test_causal_lets_a_plan_change_only_what_it_can(nominal, delay_s):
    scenario = nominal.replace({"control.delay_s": delay_s})
    model, history, plans = setting(scenario, "causal", per_cell=True)
    forecast = model.forecast(model.encode(scenario, history), plans)
    for field in scenario.layout.targets:
        moves = np.ptp(forecast.mean(field.name), axis=2).max((0, 1, 3)) > 1e-3
        expected = (np.arange(scenario.horizon_s) >= int(delay_s)) & (not field.exogenous)
        np.testing.assert_array_equal(moves, expected)


def test_one_cells_plan_reaches_its_neighbours(nominal):
    model, history, plans = setting(nominal, "causal", per_cell=True)
    plans[:, :, :, 1:] = plans[:, :1, :, 1:]
    late = model.forecast(model.encode(nominal, history), plans).mean("xr.late")
    assert np.ptp(late[..., -1, 2], axis=2).min() > 0


@pytest.mark.parametrize("family", ["obs", "latent", "causal"])
def test_a_forecasts_means_are_the_means_of_its_samples(nominal, family):
    model, history, plans = setting(nominal, family)
    forecast = model.forecast(model.encode(nominal, history), plans[:, :1])
    for name in ("xr.late", "ai.on_time", "cloud.jobs"):
        samples = forecast.sample(name, 4000, np.random.default_rng(0))
        assert samples.mean() == pytest.approx(forecast.mean(name).mean(), rel=0.05)


def test_the_cost_is_the_same_on_tensors_and_arrays(nominal):
    _, history, _ = setting(nominal, "obs")
    tensors = cost.horizon_cost(nominal, torch.tensor(history.observations))
    for name, array in cost.horizon_cost(nominal, history.observations).items():
        np.testing.assert_allclose(tensors[name], array, rtol=1e-5)


@pytest.mark.parametrize("delay_s", [0, 3])
def test_causal_trains_on_the_cost_that_it_plans_by(nominal, delay_s):
    scenario = nominal.replace({"control.delay_s": delay_s})
    model, history, plans = setting(scenario, "causal", per_cell=True)
    context = model.read(scenario, history.observations)
    steered = model.steer(context, model.unit(plans))
    planned = cost.horizon_cost(cost.unweighted(scenario), model.cost_means(context, steered))
    expected = torch.stack(list(planned.values()), dim=-1)
    torch.testing.assert_close(model.unit_costs(context, steered), expected)


def test_latent_sees_only_targets_and_tells_cells_apart(nominal):
    model, history, plans = setting(nominal, "latent")
    latent, changed = model.encode(nominal, history), history.observations.copy()
    assert latent.own.shape == (2, 2, 32)
    nominal.layout.view(changed)["pending.power_db"][:] = -7
    assert torch.equal(model.encode(nominal, History(changed, history.theta)).own, latent.own)
    cells = nominal.layout.split(changed)[0]
    cells[:] = cells[:, :, [2, 0, 1]]
    assert not torch.allclose(
        model.encode(nominal, History(changed, history.theta)).own, latent.own, atol=1e-3
    )
    assert np.ptp(model.forecast(latent, plans).mean("xr.late"), axis=2).min() > 0
    with pytest.raises(InputError, match="an embedding for each of 3 cells"):
        model.check(nominal.replace(network={"cells": 7}))


def test_sigreg_has_its_known_values():
    generator = torch.Generator().manual_seed(0)
    gaussian = torch.randn(40, 256, 128, generator=generator)
    assert sigreg(gaussian, generator).item() == pytest.approx(1.0525, rel=0.05)
    assert sigreg(torch.zeros(256, 128), generator).item() == pytest.approx(0.402 * 256, rel=0.002)


@pytest.mark.filterwarnings("ignore:Input #0")  # it is float32, so the steps are wide
def test_sigregs_gradient_matches_finite_differences():
    latents = torch.randn(6, 4, generator=torch.Generator().manual_seed(1), requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda x: sigreg(x, torch.Generator().manual_seed(0)), latents, eps=1e-2, atol=1e-3
    )


def make(family, count=1):
    return family(*(torch.full((count,), value) for value in (1.5, -1.0, 0.5, 2.0)))


@pytest.mark.parametrize("family", distributions.Distribution.__subclasses__())
def test_each_distributions_mean_is_its_samples(family):
    samples = make(family, 400_000).sample(np.random.default_rng(0))
    assert samples.mean() == pytest.approx(make(family).mean().item(), rel=0.01)


def test_likelihoods_match_scipy():
    x = torch.tensor([0.0, 1.0, 7.0])
    counts = make(distributions.NegativeBinomial)
    r, mean = counts.dispersion().item(), counts.mean().item()
    np.testing.assert_allclose(
        counts.log_likelihood(x), stats.nbinom.logpmf(x, r, r / (r + mean)), rtol=1e-5
    )

    linear = make(distributions.Gaussian)
    expected = stats.norm.logpdf(x, linear.mean().item(), linear.deviation().item())
    np.testing.assert_allclose(linear.log_likelihood(x), expected, rtol=1e-5)

    logged = make(distributions.LogGaussian)
    expected = stats.lognorm.logpdf(x, logged.deviation().item(), -0.5, 0.5 * np.exp(1.5))
    np.testing.assert_allclose(logged.log_likelihood(x), expected, rtol=1e-5)

    stock, positive = make(distributions.HurdleGamma), 1 / (1 + np.exp(-0.5))
    shape = stock.shape().item()
    density = positive * stats.gamma.pdf(x[1:], shape, scale=stock.mean().item() / positive / shape)
    np.testing.assert_allclose(stock.log_likelihood(x).exp(), [1 - positive, *density], rtol=1e-4)


@pytest.mark.parametrize("family", TRAININGS)
def test_a_loss_in_bfloat16_has_the_gradient_of_float32s(run, short, family):
    run(f"collect --episodes 2 --branches 2 {short} --out data")
    training = TRAININGS[family]([load_dataset("data")], 0, 1, 16, None)
    model, batch = training.model, training.batch(training.training, "train", 0)
    gradients = []
    for precision in (torch.float32, torch.bfloat16):
        model.zero_grad()
        sum(model.loss(batch, precision).values()).backward()
        gradients.append(
            torch.cat([p.grad.ravel() for p in model.parameters() if p.grad is not None])
        )
    exact, rounded = gradients
    assert 0 < (rounded - exact).norm() < 0.05 * exact.norm()


@pytest.mark.parametrize("family", TRAININGS)
def test_every_loss_runs_on_another_device(run, refused, short, family):
    """The meta device computes nothing, but like a GPU it refuses to mix with the CPU."""
    run(f"collect --episodes 2 --branches 2 {short} --out data")
    training = TRAININGS[family]([load_dataset("data")], 0, 2, 16, None)
    model, batch = training.model.to("meta"), training.batch(training.training, "train", 0)
    with torch.device("meta"):
        losses = model.loss(batch)
        if family == "causal":
            losses |= model.proposal_loss(batch, np.ones((len(batch.history), 5), np.float32))
        sum(losses.values()).backward()
    assert {loss.device.type for loss in losses.values()} == {"meta"}
    assert "device 'meta'" in refused(f"train --data data --model {family} --device meta --out m")
