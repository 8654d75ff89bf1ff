"""The interfaces that games, learners and players plug into, and the rollout that joins them."""
