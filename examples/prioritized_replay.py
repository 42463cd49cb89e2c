"""Q-learning with prioritized replay on a SumTree, as one compiled step.

The task is the blind cliff walk (Schaul and others, 2016): only a run of right moves earns the reward, and any wrong
one ends the episode. Few of the remembered moves teach anything, so drawing them by their last error learns far sooner
than drawing them evenly.
"""

import numpy as np
import torch

import warpwood as ww

STATES, BATCH, DISCOUNT, RATE = 12, 32, 0.9, 0.5
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def remember_random_walks() -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the state and the move of each step of every possible episode. Move 1 is the right one."""
    states = np.repeat(np.arange(STATES), 2 ** np.arange(STATES, 0, -1))
    return torch.as_tensor(states, device=DEVICE), torch.arange(states.size, device=DEVICE) % 2


def steps_to_learn(exponent: float) -> int:
    """Memories are drawn in proportion to their error to this power, so 0 draws them evenly."""
    states, moves = remember_random_walks()
    values = torch.zeros(STATES + 1, 2, dtype=torch.float64, device=DEVICE)
    memory = ww.SumTree(torch.ones(len(states), device=DEVICE))

    @torch.compile(fullgraph=True, backend="aot_eager")
    def learn(uniforms: torch.Tensor) -> torch.Tensor:
        rows = memory.sample(uniforms)
        state, move = states[rows], moves[rows]
        target = move * ((state == STATES - 1) + DISCOUNT * values[state + 1].amax(1))
        errors = target - values[state, move]
        values[state, move] += RATE * errors
        memory.set(rows, (errors.abs() + 1e-4) ** exponent)
        return rows

    true_values = DISCOUNT ** torch.arange(STATES - 1, -1, -1, device=DEVICE)
    random, steps = np.random.default_rng(0), 0
    while (values[:STATES, 1] - true_values).abs().max() > 0.05:
        uniforms = torch.as_tensor((np.arange(BATCH) + random.random(BATCH)) / BATCH, device=DEVICE)  # one a stratum
        sums = memory.weights_at(torch.arange(len(memory), device=DEVICE)).cumsum(0)
        assert torch.equal(learn(uniforms), torch.searchsorted(sums, uniforms * sums[-1], right=True))  # the plain way
        steps += 1
    return steps


if __name__ == "__main__":
    prioritized, even = steps_to_learn(0.6), steps_to_learn(0.0)
    assert prioritized < even
    print(f"Prioritized replay learns in {prioritized} steps, and even replay in {even}.")
