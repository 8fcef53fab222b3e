"""A smaller model test, in which the types of a source change as its batches land.

pytest life/test_drift.py      # a few seeds, or those in LIFE_SEEDS
python -m life --drift 0:100
"""
