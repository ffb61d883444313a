"""Logs a critic's localization while it learns a pendulum's action values by temporal differences.

Where localization is near 1, every update moves all the values together, its own targets included.
"""

import copy

import torch
from torch import Tensor, nn

import gradgram

DISCOUNT, TIME_STEP = 0.95, 0.1


class Critic(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second, self.value = nn.Linear(4, 64), nn.Linear(64, 64), nn.Linear(64, 1)

    def forward(self, state: Tensor, torque: Tensor) -> Tensor:
        angle, speed = state.split(1, dim=1)
        hidden = self.first(torch.cat([angle.cos(), angle.sin(), speed / 4, torque], dim=1)).relu()
        return torch.squeeze(self.value(self.second(hidden).relu()), 1)


def sample(count: int) -> tuple[Tensor, Tensor]:
    """States and torques from all over their range."""
    return (2 * torch.rand(count, 2) - 1) * torch.tensor([torch.pi, 4.0]), 2 * torch.rand(count, 1) - 1


def step(state: Tensor, torque: Tensor) -> tuple[Tensor, Tensor]:
    """The next state, and a reward for being upright."""
    angle, speed = state.unbind(1)
    speed = (speed + TIME_STEP * (5 * angle.sin() + 3 * torque[:, 0])).clamp(-4, 4)
    return torch.stack([angle + TIME_STEP * speed, speed], dim=1), TIME_STEP * angle.cos()


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    critic, watched = Critic(), sample(512)
    optimizer = torch.optim.Adam(critic.parameters(), lr=2e-3)
    print("update  TD error  localization  at Adam's step sizes")
    for update in range(1501):
        if update % 25 == 0:
            target = copy.deepcopy(critic).requires_grad_(False)
        state, torque = sample(128)
        following, reward = step(state, torque)
        best = torch.maximum(*(target(following, torch.full_like(torque, push)) for push in (-1.0, 1.0)))
        loss = (critic(state, torque) - reward - DISCOUNT * best).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        if update % 250 == 0:
            plain = gradgram.localization(critic, watched)
            with_adam = gradgram.localization(critic, watched, optimizer=optimizer)
            print(f"{update:>6}  {loss.sqrt().item():>8.4f}  {plain:>12.2f}  {with_adam:>20.2f}")


if __name__ == "__main__":
    main()
