"""A tracking controller that learns its plant online, and cancels what it has learned.

The plant is x′ = f(x) + u, with f unknown. The set point creeps to one end of its range, and then
swings quickly over all of it. A learner that has forgotten the start of the creep tracks the swings badly.
"""

import numpy as np

import gradgram

TIME_STEP, GAIN, NOISE = 0.02, 4.0, 0.05
CREEP = np.linspace(-2, 2, 3000)
SWINGS = 2 * np.cos(np.linspace(0, 4 * np.pi, 300))


def drift(x: float) -> float:
    """f: a spring, and a motor's cogging."""
    return float(1.5 * np.sin(3 * x) - 0.5 * x)


def track(learner: gradgram.OnlineLearner | None) -> float:
    """The root mean square of the tracking error during the swings."""
    random, path = np.random.default_rng(0), np.concatenate([CREEP, SWINGS])
    x, errors = path[0], []
    for wanted, wanted_speed in zip(path, np.diff(path) / TIME_STEP, strict=False):
        expected = 0.0 if learner is None else learner.predict(x)[0]
        command = wanted_speed + GAIN * (wanted - x) - expected
        speed = drift(x) + command
        if learner is not None:
            learner.update(x, speed + random.normal(0, NOISE) - command)
        errors.append(wanted - x)
        x += TIME_STEP * speed
    return float(np.sqrt(np.mean(np.square(errors[len(CREEP) :]))))


def main() -> None:
    network = gradgram.Network.mlp([1, 16, 16, 1], "tanh")
    learners = {
        "no model": None,
        "backprop": gradgram.OnlineLearner(network, "backprop", trained=False, ranges=(-2, 2)),
        "least interference": gradgram.OnlineLearner(network, trained=False, ranges=(-2, 2)),
    }
    for name, learner in learners.items():
        print(f"{name:<20} tracking error {track(learner):.4f}")


if __name__ == "__main__":
    main()
