"""Everything that decides a training run, other than its data."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NotNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1)]

_LATER = ("patience", "bins", "class_weights", "dropout", "members")


class Recipe(BaseModel):
    """The settings of `train`. Those not described here are the arguments of `stochastic` and `fit`.

    Attributes
    ----------
    architecture
        ``"mlp"``: ReLU layers of the ``hidden`` widths. ``"dinov2"``: the same on the frozen features of
        ``backbone``. ``"resnet20"``.
    objective
        ``"ml"``, ``"vi"``, or ``"baseline"``: one draw a step, where the two are the same. Or an
        alternative with no posterior: ``"plain"``; ``"temperature"``, the same with its confidence tuned on the
        validation split; ``"dropout"``, MC dropout at the rate ``dropout``; ``"ensemble"``, of ``members`` plain ones.
    test_samples
        The draws by which λ is chosen and the test split is scored.
    kl_weight
        λ. Left out, it is chosen on the validation split, which takes three runs or more.
    noise
        For regression: ``"constant"`` or ``"input-dependent"``.
    epochs
        By default 20, or as many as give 1,000 steps; for an mlp on images, 400 steps. Where training can stop
        early, a network that is still improving at the end is trained again for three times as long.
    learning_rate
        By default 0.01, and for images 0.001; more, up to 0.01, for the default epochs of an mlp on few images.
    patience
        Stop after this many epochs without a lower validation NLL, and keep the best; 0 keeps the last. By default on
        where the epochs are left open and the data are not images, and for the alternatives.
    bins
        Also give each numeric column of a table as this many ramps between its quantiles; 0 for none. By default 12
        for large tables, and none under 1,600 rows.
    class_weights
        ``"balanced"`` gives each class the same weight in all.
    schedule
        ``"cosine"``, ``"constant"``, or ``"steps"``: a tenth from epoch 80, and so on, as in bayesian-torch.
    augment
        Mirror images and shift them by up to 4 pixels.
    seed
        Decides the initial weights, whatever the objective, and everything drawn in training.
    edition
        Of the defaults. Runs and studies of misspec 0.1 have 1, and keep it when they are resumed or extended: no
        patience, bins or conformal scores, and always 1,000 steps at the lower rate.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    architecture: Literal["mlp", "resnet20", "dinov2"] = "mlp"
    hidden: tuple[Annotated[int, Field(ge=1, le=1 << 16)], ...] = (256, 128)
    backbone: str = "facebook/dinov2-small"
    objective: Literal["ml", "vi", "baseline", "plain", "temperature", "dropout", "ensemble"] = "ml"
    samples: Annotated[int, Field(ge=1, le=10_000)] = 5
    test_samples: Annotated[int, Field(ge=1, le=10_000)] = 100
    kl_weight: NotNegative | None = None
    kl_reduction: Literal["sum", "tensor-mean"] = "sum"
    posterior: Literal["mean-field", "matrix-normal"] = "mean-field"
    prior_std: Positive = 1.0
    init_std: Positive = 0.05
    estimator: Literal["auto", "local", "weights"] = "auto"
    noise: Literal["constant", "input-dependent"] = "constant"
    epochs: Count | None = None
    batch_size: Count = 128
    learning_rate: Positive | None = None
    weight_decay: NotNegative = 0.0
    schedule: Literal["cosine", "constant", "steps"] = "cosine"
    augment: bool = False
    seed: Annotated[int, Field(ge=0)] = 0
    patience: Annotated[int, Field(ge=0)] | None = None
    bins: Annotated[int, Field(ge=0, le=256)] | None = None
    class_weights: Literal["balanced"] | None = None
    dropout: Annotated[float, Field(gt=0, lt=1)] = 0.2
    members: Annotated[int, Field(ge=2, le=100)] = 5
    edition: Literal[1, 2] = 2

    def differences(self, other: "Recipe") -> dict[str, tuple[Any, Any]]:
        """The settings that differ, each with this recipe's value and the other's."""
        return {name: (value, getattr(other, name)) for name, value in self if value != getattr(other, name)}


def identifying(recipe: Recipe) -> dict[str, Any]:
    """The settings whose digest names a run's checkpoints. Those that misspec 0.1 lacked count only where they are
    used, so that its names still hold."""
    later = {name: Recipe.model_fields[name].default for name in _LATER} | {"edition": 1}
    return {name: value for name, value in recipe.model_dump().items() if name not in later or value != later[name]}
