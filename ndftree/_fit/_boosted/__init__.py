"""Boosts a sum of trees.

Each *bag* is a boosted model that stops early on other rows (`_bags`). `_job` runs their rounds, on
the loss that an `Objective` gives, and `_learner` averages them into one member.
"""
