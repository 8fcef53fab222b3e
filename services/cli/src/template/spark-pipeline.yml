# The pipeline takes this folder's name, unless `name:` gives it another.
libraries:
  - glob:
      include: transformations/**
configuration:
  landing: landing
