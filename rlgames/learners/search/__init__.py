"""Tree search guided by a policy and value network, and its hybrid with the DQN."""
