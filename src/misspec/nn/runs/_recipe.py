"""Everything that decides a training run, other than its data."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NotNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1)]


class Recipe(BaseModel):
    """The settings of `train`. Those not described here are the arguments of `stochastic` and `fit`.

    Attributes
    ----------
    architecture
        ``"mlp"``: ReLU layers of the ``hidden`` widths. ``"dinov2"``: the same on the frozen features of
        ``backbone``. ``"resnet20"``.
    objective
        ``"ml"``, ``"vi"``, or ``"baseline"``: one draw a step, where the two are the same.
    test_samples
        The draws by which λ is chosen and the test split is scored.
    kl_weight
        λ. Left out, it is chosen on the validation split, which takes three runs or more.
    noise
        For regression: ``"constant"`` or ``"input-dependent"``.
    epochs
        By default 20, or as many as give 1,000 steps.
    learning_rate
        By default 0.001 for images, and 0.01 for other data.
    schedule
        ``"cosine"``, ``"constant"``, or ``"steps"``: a tenth from epoch 80, and so on, as in bayesian-torch.
    augment
        Mirror images and shift them by up to 4 pixels.
    seed
        Decides the initial weights, whatever the objective, and everything drawn in training.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    architecture: Literal["mlp", "resnet20", "dinov2"] = "mlp"
    hidden: tuple[Annotated[int, Field(ge=1, le=1 << 16)], ...] = (256, 128)
    backbone: str = "facebook/dinov2-small"
    objective: Literal["ml", "vi", "baseline"] = "ml"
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

    def differences(self, other: "Recipe") -> dict[str, tuple[Any, Any]]:
        """The settings that differ, each with this recipe's value and the other's."""
        return {name: (value, getattr(other, name)) for name, value in self if value != getattr(other, name)}
