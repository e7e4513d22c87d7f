"""Models from operations research and economics."""

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.special import gammainc, gammaln, xlogy

from steersman.core.arrays import Floats
from steersman.models.examples import at_least, tabulate
from steersman.models.model import MDP


def forest(
    states: int = 3, *, fire: float = 0.1, wait_reward: float = 4.0, cut_reward: float = 2.0
) -> MDP:
    """Forest management, as in pymdptoolbox. A state is the age of the stand.

    Cutting pays 1, but 0 at age 0 and `cut_reward` at the oldest age, where waiting pays
    `wait_reward`. A stand that waits grows older, or burns down with chance `fire`.
    """
    at_least(2, states=states)
    age, action, burns = np.ogrid[:states, :2, :2]
    cut, oldest = action == 1, age == states - 1
    successor = np.where(cut | (burns == 1), 0, np.minimum(age + 1, states - 1))
    chance = np.where(cut, burns, np.where(burns, fire, 1 - fire))
    reward = np.where(oldest, np.where(cut, cut_reward, wait_reward), cut & (age > 0))
    return tabulate(states, ["wait", "cut"], age, action, successor, chance, reward)


def inventory(
    capacity: int = 20,
    *,
    demand: float = 4.0,
    price: float = 8.0,
    unit_cost: float = 2.0,
    order_cost: float = 4.0,
    holding_cost: float = 1.0,
) -> MDP:
    """One product, as in Puterman's section 3.2. A state is the stock, an action the order.

    An order arrives at once, and all stock then pays `holding_cost` a unit. Demand is Poisson
    with mean `demand`, and what cannot be met is lost. Rewards are expected profits.
    """
    at_least(1, capacity=capacity)
    levels = np.arange(capacity + 1)
    after_sales = _after_demand(demand, capacity)
    stock, order = np.nonzero(levels[:, None] + levels <= capacity)
    level = stock + order
    income = price * (levels - after_sales @ levels) - holding_cost * levels
    reward = income[level] - unit_cost * order - order_cost * (order > 0)
    return MDP.from_arrays(csr_array(after_sales)[level], reward, s_indices=stock, a_indices=order)


def queue(
    capacity: int = 20,
    *,
    arrival: float = 0.35,
    slow: float = 0.25,
    fast: float = 0.6,
    fast_cost: float = 8.0,
    holding_cost: float = 1.0,
) -> MDP:
    """A server that can work "slow" or "fast". A state is the length of the queue.

    In each step a customer arrives, or one is served, or nothing happens, with the chances
    given. Each customer costs `holding_cost` a step, and working fast costs `fast_cost`.
    """
    at_least(1, capacity=capacity)
    length, action, event = np.ogrid[: capacity + 1, :2, -1:2]
    service = np.where(action, fast, slow)
    chance = np.select([event < 0, event > 0], [service, arrival], 1 - (service + arrival))
    reward = -holding_cost * length - fast_cost * action
    successor = np.clip(length + event, 0, capacity)
    return tabulate(capacity + 1, ["slow", "fast"], length, action, successor, chance, reward)


def jacks_car_rental(cars: int = 20, moves: int = 5) -> MDP:
    """Sutton and Barto's example 4.2, with full Poisson tails, solved there at γ = 0.9.

    A state is the number of cars at each of two sites. An action moves cars from the first to
    the second overnight, at 2 each; a rental pays 10. Rewards are expected profits.
    """
    at_least(1, cars=cars, moves=moves)
    count = np.arange(cars + 1)
    rented = [_after_demand(mean, cars) for mean in (3, 4)]
    returned = [_after_demand(mean, cars)[::-1, ::-1] for mean in (3, 2)]  # returns use up space
    day = np.kron(rented[0] @ returned[0], rented[1] @ returned[1])
    income = 10 * np.add.outer(*(count - left @ count for left in rented)).ravel()

    first, second, move = np.meshgrid(count, count, np.arange(-moves, moves + 1), indexing="ij")
    possible = (move <= first) & (-move <= second)
    morning = (first - move).clip(0, cars) * (cars + 1) + (second + move).clip(0, cars)
    reward = np.where(possible, income[morning] - 2 * abs(move), -np.inf)
    return MDP.from_arrays(
        day[morning.reshape(len(day), -1)],
        reward.reshape(len(day), -1),
        "state-first",
        states=np.ndindex(cars + 1, cars + 1),
        actions=range(-moves, moves + 1),
    )


def bus_engines(bins: int = 90) -> MDP:
    """Rust's (1987) bus engines, group 4, solved there at γ = 0.9999. A state is a mileage bin."""
    at_least(1, bins=bins)
    mileage, replace, driven = np.ogrid[:bins, :2, :3]
    successor = np.minimum(np.where(replace, 0, mileage) + driven, bins - 1)
    chance = np.array([1682, 2555, 55]) / 4292
    reward = -np.where(replace, 10.075, 0.002293 * mileage)
    return tabulate(bins, ["keep", "replace"], mileage, replace, successor, chance, reward, start=0)


def _after_demand(mean: float, most: int) -> Floats:
    """[i, j]: the chance that j of i items are left after a Poisson demand."""
    had, left = np.ogrid[: most + 1, : most + 1]
    sold = np.maximum(had - left, 0)
    chances: Floats = np.tril(np.exp(xlogy(sold, mean) - mean - gammaln(sold + 1)))
    chances[:, 0] = np.append(1.0, gammainc(np.arange(1, most + 1), mean))  # P(demand ≥ i)
    return chances
