"""The state machine. `history.py` holds one run's state, and `checks.py` judges it.

Each of the other files declares the steps of one actor.
"""
