"""The default learner for images."""
