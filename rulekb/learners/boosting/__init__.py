"""The default learner: gradient boosting of rules, with a joint refit of all their parameters."""
