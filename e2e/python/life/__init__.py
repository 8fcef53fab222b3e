"""A seeded model test of a pipeline's life.

A seed draws a pipeline and what happens to it. After each step, every table equals a model in plain Python, or the step
was refused and nothing changed. From `e2e/python`, with `ALLUVIUM` naming the binary:

    pytest life                              # a few seeds, or those in LIFE_SEEDS
    python -m life 0:2000                    # prints the seeds that fail, with their SQL and steps
    python -m life 17 --keep                 # leaves the folder of a seed that fails
    LIFE_STEPS=land,run,kill python -m life  # draws only these kinds of step
    LIFE_TIMEOUT=20 python -m life           # the seconds after which a process counts as hung
    python -m life --drift 0:100             # other lives, in which the types of a source change

A seed fixes all but the moment of a kill and the winner of a race.
"""
