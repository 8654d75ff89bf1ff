"""A copy of the DQN's update for the smallest networks, with its gradients worked out by hand.

On those, a compiled graph spends much of its time between operators, and cannot leave Python's
lock to the games for long. This copy takes all of a step's updates in one kernel. Every other
network, learner and loss runs as it is written, through `rlgames.nn.compiler`.
"""
